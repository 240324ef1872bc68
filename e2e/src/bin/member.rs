//! A member of a cluster that only notes what happens to it.
//!
//! `member NAME PORT OPTION...` answers lines on that TCP port. The options are:
//!
//! | Option | Effect |
//! |---|---|
//! | `peer=NAME` | sends numbered datagrams to that host, on the same port |
//! | `calls` | also connects to its peers and hangs up, again and again |
//! | `quorum` | listens only once it has heard from every peer |
//! | `slow` | takes 150 ms to start |
//! | `once` | fails to start if it has run before |
//! | `hangs` | never listens if it has run before |
//! | `deaf` | listens and never accepts, if it has run before |
//! | `wedges` | accepts and never answers, if it has run before |
//! | `read-only` | answers a `set` with an error, if it has run before |
//! | `forgets` | starts without the value of the last `set` |
//! | `sync` | syncs `NAME/log` before it answers an `add` |

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::Mutex;
use std::thread::{sleep, spawn};
use std::time::{Duration, UNIX_EPOCH};

const BEAT: Duration = Duration::from_millis(10);

/// Under names such as `lost b`, which is how many datagrams from `b` never came.
static COUNTS: Mutex<BTreeMap<String, u128>> = Mutex::new(BTreeMap::new());

fn count<T>(name: &str, change: impl FnOnce(&mut u128) -> T) -> T {
    change(COUNTS.lock().unwrap().entry(name.into()).or_default())
}

fn date() -> u128 {
    UNIX_EPOCH.elapsed().unwrap().as_millis()
}

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).map(|word| &*word.leak()));
    let (name, port) = (arguments[0], arguments[1].parse::<u16>().unwrap());
    let has = |option| arguments.contains(&option);
    let peers = Vec::from_iter(arguments.iter().filter_map(|word| word.strip_prefix("peer=")));
    let has_run = File::create_new(format!("{name}.has-run")).is_err();
    if has_run && has("once") {
        return Err(io::Error::other("the log is damaged"));
    } else if has_run && has("hangs") {
        sleep(Duration::MAX);
    } else if has("slow") {
        sleep(Duration::from_millis(150));
    }
    if !peers.is_empty() {
        let socket = UdpSocket::bind(("0.0.0.0", port))?;
        spawn(move || hear(&socket));
    }
    for &peer in &peers {
        spawn(move || beat(name, (peer, port)));
        if has("calls") {
            spawn(move || call((peer, port)));
        }
    }
    while has("quorum") && peers.iter().any(|peer| count(&format!("last {peer}"), |it| *it == 0)) {
        sleep(BEAT);
    }
    let syncs = has("sync");
    if has("forgets") {
        let _ = fs::remove_file(format!("{name}.value"));
    }
    let flaw = ["deaf", "wedges", "read-only"].into_iter().find(|flaw| has_run && has(flaw));
    let listener = TcpListener::bind(("0.0.0.0", port))?;
    if flaw == Some("deaf") {
        sleep(Duration::MAX);
    }
    for client in listener.incoming().flatten() {
        spawn(move || serve(name, syncs, flaw, &client));
    }
    Ok(())
}

fn beat(name: &str, peer: (&str, u16)) -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.connect(peer)?;
    for number in 1_u64.. {
        if socket.send(format!("{name} {number} {}", date()).as_bytes()).is_err() {
            count(&format!("refused {}", peer.0), |it| *it += 1);
        }
        sleep(BEAT);
    }
    Ok(())
}

fn call(peer: (&str, u16)) {
    loop {
        let _ = TcpStream::connect(peer);
        sleep(BEAT);
    }
}

fn hear(socket: &UdpSocket) -> io::Result<()> {
    let mut bytes = [0; 100];
    loop {
        let length = socket.recv(&mut bytes)?;
        let words = Vec::from_iter(str::from_utf8(&bytes[..length]).unwrap().split(' '));
        let [number, sent] = [words[1], words[2]].map(|word| word.parse::<u128>().unwrap());
        let named = |what| format!("{what} {}", words[0]);
        let last = count(&named("last"), |it| std::mem::replace(it, number));
        if last > 0 {
            count(&named("lost"), |it| *it += number.saturating_sub(last + 1));
        }
        count(&named("twice"), |it| *it += u128::from(number == last));
        count(&named("delay"), |it| *it = date().saturating_sub(sent).max(*it));
    }
}

fn serve(name: &str, syncs: bool, flaw: Option<&str>, mut client: &TcpStream) -> io::Result<()> {
    for line in BufReader::new(client).lines() {
        let answer = match &*line? {
            _ if flaw == Some("wedges") => continue,
            set if set.starts_with("set ") && flaw == Some("read-only") => {
                return client.write_all(b"read-only\n");
            }
            set if set.starts_with("set ") => {
                fs::write(format!("{name}.next"), &set[4..])?;
                fs::rename(format!("{name}.next"), format!("{name}.value"))?;
                0
            }
            "get" => {
                fs::read_to_string(format!("{name}.value")).map_or(0, |it| it.parse().unwrap())
            }
            "pid" => std::process::id().into(),
            "date" => date(),
            "abort" => std::process::abort(),
            "quit" => std::process::exit(0),
            "add" => {
                let mut log = File::options().append(true).open(format!("{name}/log"))?;
                log.write_all(b"x")?;
                if syncs {
                    log.sync_all()?;
                }
                0
            }
            "length" => fs::read(format!("{name}/log"))?.len() as u128,
            other => count(other, |it| *it),
        };
        client.write_all(format!("{answer}\n").as_bytes())?;
    }
    Ok(())
}
