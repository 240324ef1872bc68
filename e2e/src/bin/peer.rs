//! A node of a cluster. It listens on the port in its argument, and sends each line back.
//!
//! With a second argument, its first thread exits before that. It obeys these lines on stdin:
//!
//! | Line | Effect |
//! |---|---|
//! | `dial PORT` | connects to another node |
//! | `toss PORT` | sends one line there and hangs up |
//! | `do VERB PROTOCOL ADDRESS` | `listen`, `hold` (connect and stay) or `toss`, by `tcp`, `udp`, `unix` or `unixgram`. As arguments, these words do that alone |
//! | any other | goes to the node that was dialled last |

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::{mem, thread};

fn lines(stream: &TcpStream) -> impl Iterator<Item = String> {
    BufReader::new(stream).lines().map_while(Result::ok)
}

/// Prints a line for each time that `receive` succeeds.
fn hear(mut receive: impl FnMut(&mut [u8]) -> io::Result<usize> + Send + 'static) {
    thread::spawn(move || {
        while receive(&mut [0; 64]).is_ok() {
            println!("heard");
        }
    });
}

fn obey(words: &[&str]) -> io::Result<()> {
    let udp = || UdpSocket::bind("127.0.0.1:0");
    match *words {
        ["listen", "udp", at] => UdpSocket::bind(at).map(|it| hear(move |into| it.recv(into))),
        ["listen", "unixgram", at] => {
            UnixDatagram::bind(at).map(|it| hear(move |into| it.recv(into)))
        }
        ["listen", "unix", at] => UnixListener::bind(at)
            .map(|it| hear(move |into| io::Read::read(&mut it.accept()?.0, into))),
        ["hold", "tcp", at] => TcpStream::connect(at).map(mem::forget),
        ["hold", "udp", at] => udp().and_then(|it| it.connect(at).map(|()| mem::forget(it))),
        ["hold", "unix", at] => UnixStream::connect(at).map(mem::forget),
        ["toss", "tcp", at] => TcpStream::connect(at)?.write_all(b"heard\n"),
        ["toss", "udp", at] => udp()?.send_to(b"x", at).map(drop),
        ["toss", "unix", at] => UnixStream::connect(at)?.write_all(b"x"),
        ["toss", "unixgram", at] => UnixDatagram::unbound()?.send_to(b"x", at).map(drop),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["do", ref words @ ..] => obey(words),
        #[cfg(target_os = "linux")]
        [_, _] => {
            thread::spawn(|| {
                while !std::fs::read_to_string("/proc/self/stat")
                    .is_ok_and(|it| it.contains(") Z "))
                {
                    thread::yield_now();
                }
                std::process::exit(serve().is_err().into())
            });
            // SAFETY: this ends only the calling thread, from whose stack nothing is borrowed.
            unsafe { libc::syscall(libc::SYS_exit, 0) };
            Ok(())
        }
        _ => serve(),
    }
}

fn serve() -> io::Result<()> {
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
        } else if let Some(words) = line.strip_prefix("do ") {
            obey(&Vec::from_iter(words.splitn(3, ' ')))?;
            println!("did it");
        } else if let Some(mut stream) = dialled.as_ref() {
            stream.write_all(format!("{line}\n").as_bytes())?;
            println!("sent {line}");
        }
    }
    Ok(())
}
