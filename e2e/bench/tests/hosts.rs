//! A test with as many hosts as `SIZE` says, each of which the first one calls.

use std::net::{TcpListener, TcpStream};

use harness::{Result, Scenario};

#[harness::e2e(isolated)]
fn many(s: Scenario) -> Result {
    let size: usize = std::env::var("SIZE").map_or(Ok(5), |size| size.parse())?;
    let first = s.host("first")?;
    for number in 1..size {
        let host = s.host(&format!("host-{number}"))?;
        let _server = host.run_blocking(|| TcpListener::bind("0.0.0.0:80"))?;
        first.run_blocking(|| TcpStream::connect((host.name(), 80)))?;
    }
    Ok(())
}
