//! Servers and clients that measure a TCP connection.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

pub fn echo(client: TcpStream) -> io::Result<()> {
    io::copy(&mut &client, &mut &client).map(drop)
}

pub fn round_trip(mut server: TcpStream) -> io::Result<Duration> {
    let began = Instant::now();
    for _ in 0..5000 {
        server.write_all(&[1; 64])?;
        server.read_exact(&mut [0; 64])?;
    }
    Ok(began.elapsed() / 5000)
}

pub fn sink(mut client: TcpStream) -> io::Result<()> {
    let mut block = vec![0; 256 << 10];
    while client.read(&mut block)? > 0 {}
    Ok(())
}

pub fn gibibyte(mut server: TcpStream) -> io::Result<Duration> {
    let (block, began) = (vec![1; 256 << 10], Instant::now());
    (0..4096).try_for_each(|_| server.write_all(&block))?;
    server.shutdown(Shutdown::Write)?;
    server.read(&mut [0]).map(|_| began.elapsed())
}
