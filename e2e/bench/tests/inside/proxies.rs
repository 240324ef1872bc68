//! Latency and throughput through a proxy, beside socat.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use bench::{median, row};
use harness::{Blocking, Port, Ready, Result, Scenario};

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
    let echo = |client: TcpStream| io::copy(&mut &client, &mut &client).map(drop);
    race(&s, "a round trip through a proxy", echo, |mut server| {
        let began = Instant::now();
        for _ in 0..5000 {
            server.write_all(&[1; 64])?;
            server.read_exact(&mut [0; 64])?;
        }
        Ok(began.elapsed() / 5000)
    })
}

#[harness::e2e(timeout = "5m")]
fn throughput(s: Scenario) -> Result {
    let sink = |mut client: TcpStream| {
        let mut block = vec![0; 256 << 10];
        while client.read(&mut block)? > 0 {}
        Ok(())
    };
    race(&s, "1 GiB through a proxy", sink, |mut server| {
        let (block, began) = (vec![1; 256 << 10], Instant::now());
        (0..4096).try_for_each(|_| server.write_all(&block))?;
        server.shutdown(Shutdown::Write)?;
        server.read(&mut [0]).map(|_| began.elapsed())
    })
}
