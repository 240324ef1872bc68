//! Shared set-ups stay outside, and are reached by the addresses that they return.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use e2e::assert_says;
use harness::{Port, Ready, Result, Scenario};

/// A server of the machine around an inner test.
const STRANGER: &str = "127.0.0.1:5432";

#[harness::shared]
async fn echo(s: Scenario) -> Result<Port> {
    let port = s.port()?;
    s.command(harness::bin!("peer")).arg(port.to_string()).ready(Ready::port(port)).start().await?;
    Ok(port)
}

/// A server in the set-up's own code, on a port that it has not leased. It answers the end of its
/// input with its length. The value has another set-up's port too.
#[harness::shared]
async fn counter(s: Scenario) -> Result<(SocketAddr, Port)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let length = std::io::copy(&mut client, &mut std::io::sink()).unwrap_or(0);
            let _ = write!(client, "{length}");
        }
    });
    Ok((address, echo(&s).await?))
}

fn ask(address: SocketAddr, question: &[u8]) -> Result<String> {
    let (mut client, mut answer) = (TcpStream::connect(address)?, String::new());
    client.write_all(question)?;
    client.shutdown(Shutdown::Write)?;
    client.read_to_string(&mut answer)?;
    Ok(answer)
}

#[harness::e2e(isolated)]
async fn its_leased_port_is_reached(s: Scenario, #[values(1, 2)] _twin: u8) -> Result {
    let port = echo(&s).await?;

    assert_eq!(ask(port.addr(), b"ping\n")?, "ping\n");
    assert_eq!(ask(s.proxy(port).await?.port().addr(), b"pong\n")?, "pong\n");
    Ok(())
}

#[harness::e2e(isolated)]
async fn so_are_its_other_ports_and_those_of_the_set_ups_that_it_uses(s: Scenario) -> Result {
    let (address, port) = counter(&s).await?;

    assert_eq!(ask(address, &vec![0; 5_000_000])?, "5000000");
    assert_eq!(ask(port.addr(), b"ping\n")?, "ping\n");
    assert_eq!(echo(&s).await?, port);
    Ok(())
}

#[harness::e2e(isolated)]
async fn hosts_reach_it_too_and_cannot_have_its_ports(s: Scenario) -> Result {
    let host = s.host("a")?;
    let (address, port) = counter(&s).await?;

    assert_eq!(host.run_blocking(|| ask(address, b"four"))?, "4");
    let rival = s.command("cat").on_host(&host).ready(Ready::port(port)).start().await;
    assert_says(rival.unwrap_err(), "127.0.0.1 has a shared set-up");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_deferred_command_still_reaches_it(s: Scenario) -> Result {
    let address = echo(&s).await?.addr().to_string();
    let runner = e2e::inner(&s, "shared::pings").env("ADDRESS", address);
    s.defer_command(runner)?;
    Ok(())
}

#[test]
#[ignore = "another test runs it"]
fn pings() -> Result {
    assert_eq!(ask(std::env::var("ADDRESS")?.parse()?, b"ping\n")?, "ping\n");
    Ok(())
}

/// Its machine is the world of the test that runs it, so a fixed port is free.
#[harness::shared]
async fn on_a_fixed_port(s: Scenario) -> Result<Port> {
    // It is outside, though an isolated test has asked first.
    TcpStream::connect(std::env::var("STRANGER")?)?;
    s.command(harness::bin!("peer")).arg("6379").ready(Ready::port(6379_u16)).start().await?;
    Ok(s.port()?)
}

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
async fn reaches_only_the_set_up(s: Scenario) -> Result {
    let unused = on_a_fixed_port(&s).await?;

    assert_eq!(ask(([127, 0, 0, 1], 6379).into(), b"ping\n")?, "ping\n");
    let stranger = TcpStream::connect(STRANGER);
    assert_eq!(stranger.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    let read = TcpStream::connect(unused.addr()).and_then(|mut it| it.read(&mut [0]));
    assert_eq!(read.unwrap_err().kind(), ErrorKind::ConnectionReset);
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn has_taken_its_port(s: Scenario) -> Result {
    let _own = TcpListener::bind("127.0.0.1:6379")?;
    let _ = on_a_fixed_port(&s).await;
    Ok(())
}

#[harness::e2e(isolated)]
async fn no_other_service_of_the_machine_comes_along(
    s: Scenario,
    #[values("as it is", "portable")] backend: &str,
) -> Result {
    let _stranger = TcpListener::bind(STRANGER)?;
    let mut runner = e2e::inner(&s, "shared::reaches_only_the_set_up").env("STRANGER", STRANGER);
    if backend == "portable" {
        runner = runner.env("HARNESS_BACKEND", backend);
    }
    runner.run().await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_port_that_both_want_fails_the_test(s: Scenario) -> Result {
    let _stranger = TcpListener::bind(STRANGER)?;

    let runner = e2e::inner(&s, "shared::has_taken_its_port").env("STRANGER", STRANGER);

    let output = runner.fails(101).await?;
    assert_says(output.stdout(), "it serves on 127.0.0.1:6379, and so does this test");
    Ok(())
}

#[harness::shared]
fn many_ports(s: Scenario) -> Result<Vec<Port>> {
    Ok((0..100).map(|_| s.port()).collect::<std::result::Result<_, _>>()?)
}

/// Of so many, two would often be the same by chance.
#[harness::e2e(isolated)]
fn a_test_never_leases_a_port_of_a_set_up(s: Scenario) -> Result {
    let own = (0..100).map(|_| s.port()).collect::<std::result::Result<Vec<_>, _>>()?;
    assert!(many_ports(&s)?.iter().all(|port| !own.contains(port)));
    Ok(())
}
