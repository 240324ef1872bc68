//! Nodes of the program `member`, and clients for them. They are for isolated tests.

use std::time::Duration;

use harness::{Command, Process, Ready, Result, Scenario};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub const PORT: u16 = 7000;

pub const fn ms(time: u64) -> Duration {
    Duration::from_millis(time)
}

pub fn member(s: &Scenario, name: &str) -> Command {
    let member = s.command(harness::bin!("member")).name(name).args([name, &PORT.to_string()]);
    member.ready(Ready::port(PORT))
}

/// One node on the test's own host, which is `localhost` to a client.
pub async fn single(s: &Scenario, options: &[&str]) -> Result<Process> {
    Ok(member(s, "a").args(options).start().await?)
}

/// Nodes on hosts of the same names, each with all the others as its peers.
pub async fn cluster(s: &Scenario, names: &[&str], options: &[&str]) -> Result<Vec<Process>> {
    let hosts = names.iter().map(|name| s.host(name)).collect::<Result<Vec<_>, _>>()?;
    let mut starts = Vec::new();
    for host in &hosts {
        let peers = names.iter().filter(|name| **name != host.name());
        let member = member(s, host.name()).args(peers.map(|name| format!("peer={name}")));
        starts.push(tokio::spawn(member.args(options).on_host(host).start()));
    }
    let mut nodes = Vec::new();
    for start in starts {
        nodes.push(start.await??);
    }
    Ok(nodes)
}

/// One question, on a connection of its own.
pub async fn ask(host: &str, question: &str) -> Result<u64> {
    ask_on(&mut TcpStream::connect((host, PORT)).await?, question).await
}

pub async fn ask_on(stream: &mut TcpStream, question: &str) -> Result<u64> {
    stream.write_all(format!("{question}\n").as_bytes()).await?;
    let mut answer = String::new();
    BufReader::new(stream).read_line(&mut answer).await?;
    Ok(answer.trim().parse()?)
}

/// A workload that asks each host in turn for ever, and minds no error.
pub async fn clients(hosts: &[&str]) -> Result {
    loop {
        for host in hosts {
            let _ = tokio::time::timeout(ms(50), ask(host, "pid")).await;
            tokio::time::sleep(ms(10)).await;
        }
    }
}
