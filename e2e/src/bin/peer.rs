//! A node of a cluster. It listens on the port in its argument, and sends each line back.
//!
//! On stdin, `dial PORT` connects to another node, `toss PORT` sends one line there and hangs up,
//! and any other line goes to the node that was dialled last.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

fn lines(stream: &TcpStream) -> impl Iterator<Item = String> {
    BufReader::new(stream).lines().map_while(Result::ok)
}

fn main() -> io::Result<()> {
    let address = |port: &str| format!("127.0.0.1:{port}");
    let listener = TcpListener::bind(address(&std::env::args().nth(1).unwrap_or_default()))?;
    thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            thread::spawn(move || {
                for line in lines(&caller) {
                    println!("got {line}");
                    let _ = (&caller).write_all(format!("{line}\n").as_bytes());
                }
            });
        }
    });
    let mut dialled = None;
    for line in io::stdin().lines().map_while(Result::ok) {
        if let Some(port) = line.strip_prefix("dial ") {
            let stream = dialled.insert(TcpStream::connect(address(port))?).try_clone()?;
            println!("dialled");
            thread::spawn(move || lines(&stream).for_each(|line| println!("back {line}")));
        } else if let Some(port) = line.strip_prefix("toss ") {
            TcpStream::connect(address(port))?.write_all(b"something\n")?;
            println!("tossed");
        } else if let Some(mut stream) = dialled.as_ref() {
            stream.write_all(format!("{line}\n").as_bytes())?;
            println!("sent {line}");
        }
    }
    Ok(())
}
