//! Latency and throughput through a proxy, beside socat.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use bench::{median, row};
use harness::{Blocking, Port, Ready, Result, Scenario};

use crate::streams::{echo, gibibyte, round_trip, sink};

/// Has `measure` take turns through our proxy and socat, in front of a server that does `serve`.
fn race(
    s: &Scenario,
    work: &str,
    serve: fn(TcpStream) -> io::Result<()>,
    measure: fn(TcpStream) -> io::Result<Duration>,
) -> Result {
    let (server, other) = (s.port()?, s.port()?);
    let listener = TcpListener::bind(server.addr())?;
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(serve));
    let listen = format!("TCP-LISTEN:{other},bind=127.0.0.1,fork,nodelay");
    let socat = s.command("socat").args([
        "-b",
        "262144",
        &listen,
        &format!("TCP:{},nodelay", server.addr()),
    ]);
    socat.ready(Ready::port(other)).start().blocking()?;
    let ports: [Port; 2] = [s.proxy(server).blocking()?.port(), other];
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..18 {
        times[round % 2].push(measure(TcpStream::connect(ports[round % 2].addr())?)?);
    }
    let [ours, theirs] = times.map(median);
    row(work, ours, "socat", theirs, "at most 1.5");
    Ok(())
}

#[harness::e2e(timeout = "5m")]
fn latency(s: Scenario) -> Result {
    race(&s, "a round trip through a proxy", echo, round_trip)
}

#[harness::e2e(timeout = "5m")]
fn throughput(s: Scenario) -> Result {
    race(&s, "1 GiB through a proxy", sink, gibibyte)
}
