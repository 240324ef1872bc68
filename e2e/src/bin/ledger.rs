//! A server that appends each line that it gets to `data/log`, as safely or unsafely as it is told to.
//!
//! `ledger serve PORT STEP...` takes those steps for each line, with a thread for each client, and exits
//! with 1 on an error. `ledger add PORT LINE` is a client.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let address = format!("127.0.0.1:{}", arguments[1]);
    exit_on_error(match &arguments[0][..] {
        "serve" => serve(&address, &arguments[2..]),
        _ => add(&address, &arguments[2]),
    });
}

fn exit_on_error(result: io::Result<()>) {
    if let Err(error) = result {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

fn add(address: &str, line: &str) -> io::Result<()> {
    let mut server = TcpStream::connect(address)?;
    server.write_all(format!("{line}\n").as_bytes())?;
    let reply = BufReader::new(server).lines().next();
    reply.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into())).map(drop)
}

fn serve(address: &str, steps: &[String]) -> io::Result<()> {
    let (log, listener) =
        (File::options().append(true).open("data/log")?, TcpListener::bind(address)?);
    println!("listening");
    std::thread::scope(|scope| {
        for client in listener.incoming() {
            let (client, log) = (client?, &log);
            scope.spawn(move || {
                for line in BufReader::new(&client).lines().map_while(Result::ok) {
                    for step in steps {
                        exit_on_error(take(step, format!("{line}\n").as_bytes(), log, &client));
                    }
                }
            });
        }
        Ok(())
    })
}

fn take(step: &str, line: &[u8], mut log: &File, mut client: &TcpStream) -> io::Result<()> {
    match step {
        "write" => log.write_all(line),
        "write-once" => log.write(line).map(drop),
        "sync" => log.sync_data(),
        "sync-or-retry" => log.sync_data().or_else(|_| log.sync_data()),
        "sync-in-a-thread" => {
            let log = log.try_clone()?;
            std::thread::spawn(move || log.sync_data());
            Ok(())
        }
        "reply" => client.write_all(b"ok\n"),
        "close" => client.shutdown(Shutdown::Both),
        "log" => io::stdout().write_all(line),
        _ => panic!("no step {step}"),
    }
}
