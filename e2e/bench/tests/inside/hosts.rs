//! Latency and throughput between hosts, beside loopback.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use bench::{median, row};
use harness::{Result, Scenario};

use crate::streams::{echo, gibibyte, round_trip, sink};

/// Has `measure` take turns from another host and over loopback, to a server that does `serve`.
fn race(
    s: &Scenario,
    work: &str,
    serve: fn(TcpStream) -> io::Result<()>,
    measure: fn(TcpStream) -> io::Result<Duration>,
) -> Result {
    let (client, server) = (s.host("client")?, s.host("server")?);
    let listener = server.run_blocking(|| TcpListener::bind("0.0.0.0:80"))?;
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(serve));
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..9 {
        times[0].push(measure(client.run_blocking(|| TcpStream::connect("server:80"))?)?);
        times[1].push(measure(server.run_blocking(|| TcpStream::connect("127.0.0.1:80"))?)?);
    }
    let [ours, theirs] = times.map(median);
    row(work, ours, "loopback", theirs, "at most 3");
    Ok(())
}

#[harness::e2e(isolated, timeout = "5m")]
fn latency(s: Scenario) -> Result {
    race(&s, "a round trip between hosts", echo, round_trip)
}

#[harness::e2e(isolated, timeout = "5m")]
fn throughput(s: Scenario) -> Result {
    race(&s, "1 GiB between hosts", sink, gibibyte)
}
