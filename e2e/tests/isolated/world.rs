//! What an isolated test has to itself.

use std::net::{TcpListener, TcpStream};

use e2e::sh;
use harness::{Result, Scenario};

#[harness::e2e(isolated)]
#[case(1)]
#[case(2)]
async fn fixed_ports_are_free(s: Scenario, #[case] _run: u8) -> Result {
    for port in [80, 443, 6379] {
        let _server = TcpListener::bind(("127.0.0.1", port))?;
        TcpStream::connect(("127.0.0.1", port))?;
    }
    assert_eq!(sh(&s, "cat /proc/1/comm").run().await?.stdout(), "harness-warden\n");
    Ok(())
}
