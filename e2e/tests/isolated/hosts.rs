//! Hosts: their names and ports, and the programs and clients on them.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use e2e::{assert_says, failure_of, sh};
use harness::network::Host;
use harness::{Command, ErrorKind, Ready, Result, Scenario, Signal, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::machines::{inner_on, need_user_namespaces};

/// A program that echoes lines on `127.0.0.1:80` of `host`.
fn peer(s: &Scenario, host: &Host) -> Command {
    let peer = s.command(harness::bin!("peer")).arg("80").name(host.name());
    peer.on_host(host).ready(Ready::port(80_u16))
}

#[harness::e2e(isolated)]
async fn each_has_its_own_name_address_and_ports(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b.cluster.test")?);
    let (on_a, on_b) = (peer(&s, &a).start().await?, peer(&s, &b).start().await?);

    on_b.write_stdin("dial 80\nhello\n").await?;

    on_b.expect("got hello").await?;
    assert_eq!(on_a.stdout(), "");
    assert!(TcpStream::connect("127.0.0.1:80").is_err());
    let found = a.run_blocking(|| "b.cluster.test:1".to_socket_addrs())?;
    assert_eq!(Vec::from_iter(found), [(b.address(), 1).into()]);
    let hostname = || sh(&s, "cat /proc/sys/kernel/hostname");
    assert_eq!(hostname().on_host(&a).run().await?.stdout(), "a\n");
    assert_ne!(hostname().run().await?.stdout(), "a\n");
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_test_reaches_all_and_is_reached_across_a_partition(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b")?);
    let (own, on_a) =
        (TcpListener::bind("0.0.0.0:80")?, a.run_blocking(|| TcpListener::bind("a:80"))?);
    let split = s.partition([&a], [&b]).await?;

    let _calls =
        (TcpStream::connect("a:80")?, b.run_blocking(|| TcpStream::connect("10.213.0.1:80"))?);

    assert_eq!(on_a.accept()?.1.ip(), Ipv4Addr::new(10, 213, 0, 1));
    assert_eq!(own.accept()?.1.ip(), b.address());
    assert_eq!(split.finish().await.reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e]
fn a_host_needs_an_isolated_test(s: Scenario) {
    let refusal = s.host("a").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    assert_says(refusal, "#[harness::e2e(isolated)]");
}

#[harness::e2e(isolated)]
fn bad_and_taken_names_are_refused(s: Scenario) -> Result {
    let first = s.host("db")?;
    for name in ["db", "DB", "", "two words", "a:80", "localhost", "10.1.2.3", &["x"; 40].join(".")]
    {
        assert_eq!(s.host(name).map_err(|it| it.kind()).err(), Some(ErrorKind::Refused), "{name}");
    }
    assert_eq!(s.host("next")?.address().to_bits(), first.address().to_bits() + 1);
    Ok(())
}

#[harness::e2e(isolated)]
async fn what_cannot_enter_a_host_is_refused(s: Scenario) -> Result {
    let a = s.host("a")?;
    assert_says(
        s.defer_command(s.command("true").on_host(&a)).unwrap_err(),
        "cannot run on a host",
    );
    assert_says(a.run(async { s.service().await }).await.unwrap_err(), "make it outside `run`");
    Ok(())
}

#[harness::e2e(isolated)]
async fn readiness_looks_at_the_host(s: Scenario) -> Result {
    let a = s.host("a")?;
    let (port, socket) = (s.port()?, s.socket_path("api"));
    let _elsewhere = (TcpListener::bind("0.0.0.0:80")?, UdpSocket::bind("0.0.0.0:53")?);
    let listens = format!("do listen udp a:53\ndo listen unix {}\n", socket.display());
    let script =
        sh(&s, r#"{ printf "$2"; cat; } | "$1" 80"#).arg(harness::bin!("peer")).arg(listens);
    let ready =
        script.ready(Ready::port(80_u16)).ready(Ready::udp(53_u16)).ready(Ready::socket(socket));

    let server = ready.on_host(&a).stop_signal(Signal::Kill).start().await?;

    let leased = s.command(harness::bin!("peer")).arg(port.to_string()).on_host(&a);
    leased.ready(Ready::port(port).any_owner()).start().await?;
    assert!(server.is_running());
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_listener_on_another_host_makes_nothing_ready(s: Scenario) -> Result {
    let _elsewhere = TcpListener::bind("0.0.0.0:80")?;
    let idle = s.command("cat").on_host(&s.host("a")?).ready(Ready::port(80_u16).any_owner());
    let late = idle.timeout(std::time::Duration::from_millis(100)).start().await.unwrap_err();
    assert_eq!(late.kind(), ErrorKind::TimedOut);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_restart_stays_on_its_host(s: Scenario) -> Result {
    let a = s.host("a")?;
    let mut server = peer(&s, &a).start().await?;

    server.restart(Signal::Kill).await?;
    a.run_blocking(|| TcpStream::connect("127.0.0.1:80"))?;
    let new = s.command(harness::bin!("peer")).arg("81").ready(Ready::port(81_u16));
    server.restart_with(Signal::Kill, new).await?;

    a.run_blocking(|| TcpStream::connect("127.0.0.1:81"))?;
    Ok(())
}

fn get(address: std::net::SocketAddr) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.write_all(b"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

#[harness::e2e(isolated)]
async fn fakes_are_on_every_hosts_loopback(s: Scenario) -> Result {
    let earlier = s.service().await?;
    let a = s.host("a")?;
    let later = s.service().await?;
    earlier.on("GET", "/").reply(200, "earlier");
    later.on("GET", "/").reply(200, "later");
    let proxy = s.proxy(later.port()).await?;
    s.stub("git")?.on(["status"]).stdout("clean");

    assert_says(a.run_blocking(|| get(earlier.port().addr()))?, "earlier");
    assert_says(a.run_blocking(|| get(proxy.port().addr()))?, "later");
    assert_eq!(sh(&s, "git status").on_host(&a).run().await?.stdout(), "clean");
    Ok(())
}

#[harness::e2e(isolated)]
async fn tasks_and_threads_stay_on_the_host(s: Scenario) -> Result {
    let (a, listener) = (s.host("a")?, TcpListener::bind("0.0.0.0:80")?);
    let connect = || TcpStream::connect("10.213.0.1:80");
    let (go, wait) = tokio::sync::oneshot::channel::<()>();

    let mut later = None;
    a.run(async {
        later = Some(tokio::spawn(async move { wait.await.map(|()| connect()) }));
        tokio::task::spawn_blocking(connect).await??;
        std::thread::spawn(connect).join().expect("no panic")?;
        Result::<()>::Ok(())
    })
    .await?;
    go.send(()).map_err(|()| "the task has gone")?;
    later.ok_or("no task")?.await???;
    connect()?;

    let callers = Vec::from_iter((0..4).filter_map(|_| Some(listener.accept().ok()?.1.ip())));
    assert_eq!(callers, [a.address(), a.address(), a.address(), Ipv4Addr::new(10, 213, 0, 1)]);
    Ok(())
}

/// Serves `http://server/`, and keeps each connection open.
fn web_server(s: &Scenario) -> Result {
    let listener = s.host("server")?.run_blocking(|| TcpListener::bind("0.0.0.0:80"))?;
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            std::thread::spawn(move || {
                while caller.read(&mut [0; 1024]).is_ok_and(|count| count > 0) {
                    let _ = caller.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
                }
            });
        }
    });
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_client_for_each_host_keeps_its_pool(s: Scenario) -> Result {
    web_server(&s)?;
    let clients = [s.host("a")?, s.host("b")?].map(|host| (host, reqwest::Client::new()));
    for (host, client) in clients.iter().chain(&clients) {
        host.run(async { client.get("http://server/").send().await }).await?;
    }
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn shares_connections(s: Scenario) -> Result {
    web_server(&s)?;
    let [a, b, c, d] = [s.host("a")?, s.host("b")?, s.host("c")?, s.host("d")?];
    let mut borrowed = a.run(tokio::net::TcpStream::connect("server:80")).await?;
    b.run(borrowed.write_all(b"GET / HTTP/1.1\r\n\r\n")).await?;

    let mut moved = TcpStream::connect("server:80")?;
    c.run_blocking(move || moved.write_all(b"GET / HTTP/1.1\r\n\r\n"))?;

    let pool = reqwest::Client::new();
    pool.get("http://server/").send().await?.bytes().await?;
    d.run(async move { pool.get("http://server/").send().await }).await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_connection_from_another_host_is_reported(s: Scenario) -> Result {
    let report = failure_of(&s, "hosts::shares_connections").await?;
    assert_says(&report, "code that was to run on `b` has reached `server` from `a`");
    assert_says(&report, "on `c` has reached `server` from the test's own host");
    assert_says(&report, "on `d` waited for a task that has reached `server` from the test's own");
    Ok(())
}

#[harness::e2e(isolated)]
async fn what_others_send_during_a_run_is_not_its_traffic(s: Scenario) -> Result {
    web_server(&s)?;
    let (a, sent) = (s.host("a")?, Arc::new(AtomicUsize::new(0)));
    let (mut stream, count) = (tokio::net::TcpStream::connect("server:80").await?, sent.clone());
    let load = tokio::spawn(async move {
        while stream.write_all(b"!").await.is_ok() && stream.read(&mut [0; 64]).await.is_ok() {
            count.fetch_add(1, SeqCst);
        }
    });
    let mut sibling = tokio::net::TcpStream::connect("server:80").await?;

    let idle = a.run(s.eventually("some load", || async { Ok(sent.load(SeqCst) > 3) }));
    let (idle, beside) = tokio::join!(idle, sibling.write_all(b"!"));

    load.abort();
    idle?;
    Ok(beside?)
}

#[harness::e2e(isolated)]
async fn a_worker_answers_on_a_host(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b")?);
    let worker = s.worker().protocol(harness::Protocol::Text);
    worker.on("PING").reply("PONG");
    let split = s.partition([&a], [&b]).await?;

    for host in [&a, &b] {
        let script = sh(&s, r#"echo PING | "$1""#).arg(worker.path());
        assert_eq!(script.on_host(host).run().await?.stdout(), "PONG\n");
    }

    assert_eq!(split.finish().await.reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_systems_files_tell_a_program_of_its_own_host(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b")?);
    let machine = std::fs::read_to_string("/etc/hostname").ok();
    let mac = || sh(&s, "cat /sys/class/net/eth0/address");

    assert_eq!(mac().on_host(&a).run().await?.stdout(), "02:00:0a:d5:00:02\n");
    assert_eq!(mac().on_host(&b).run().await?.stdout(), "02:00:0a:d5:00:03\n");
    assert_eq!(mac().run().await?.stdout(), "02:00:0a:d5:00:01\n");
    if machine.is_some() {
        assert_eq!(sh(&s, "cat /etc/hostname").on_host(&b).run().await?.stdout(), "b\n");
    }
    assert_eq!(std::fs::read_to_string("/etc/hostname").ok(), machine);
    Ok(())
}

#[harness::e2e(isolated)]
async fn what_the_test_mounts_later_reaches_a_program_on_a_host(s: Scenario) -> Result {
    use nix::mount::{MsFlags, mount, umount};

    s.write("covered", "old\n")?;
    s.write("cover", "new\n")?;
    let reader = sh(&s, "echo up; read go; echo $(cat covered); read end").ready(Ready::line("up"));
    let reader = reader.on_host(&s.host("a")?).start().await?;
    let (source, target) = (s.dir().join("cover"), s.dir().join("covered"));

    mount(Some(&source), &target, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;

    reader.write_stdin("go\n").await?;
    reader.expect("new").await?;
    Ok(umount(&target)?)
}

#[harness::e2e(isolated)]
async fn evidence_has_names_in_place_of_addresses(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b")?);
    let echo = s.command("echo").args([format!("{}:80", b.address()), format!("{}7", a.address())]);
    echo.on_host(&a).run().await?;
    let link = s.link(&a, &b);
    link.cut().await?;
    assert!(a.run_blocking(|| TcpStream::connect("b:80")).is_err());
    s.link(&a, &b).both_ways().heal().await?;
    s.assert_order("a->b.cut", "a->b.heal")?;

    let evidence = s.finish().await?;

    let command =
        json!({ "command": "echo [host:b]:80 10.213.0.27", "host": "a", "status": "exit 0" });
    assert_eq!(evidence.stable()["commands"], json!([command]));
    let fixtures = evidence.stable()["fixtures"].as_array().ok_or("no fixtures")?.clone();
    assert!(
        fixtures.contains(&json!({ "kind": "network", "hosts": ["a", "b"], "verdict": "held" }))
    );
    let steps = ["cut", "heal both ways"];
    assert!(
        fixtures.contains(
            &json!({ "kind": "link", "name": "a->b", "steps": steps, "verdict": "held" })
        )
    );
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
async fn uses_a_host_and_a_link(s: Scenario) -> Result {
    let (a, b) = (s.host("a")?, s.host("b")?);
    let _server = b.run_blocking(|| TcpListener::bind("b:80"))?;
    let hostname = sh(&s, "cat /proc/sys/kernel/hostname").on_host(&a).unprivileged();
    assert_eq!(hostname.run().await?.stdout(), "a\n");
    s.link(&a, &b).delay(std::time::Duration::from_millis(1)).await?;
    let mut client = a.run_blocking(|| TcpStream::connect("b:80"))?;
    s.link(&a, &b).cut().await?;
    assert!(client.read(&mut [0]).is_err());
    Ok(())
}

#[harness::e2e(isolated)]
async fn an_ordinary_user_has_hosts_too(s: Scenario) -> Result {
    need_user_namespaces(&s).await?;
    inner_on(&s, "ordinary user", "hosts::uses_a_host_and_a_link").run().await?;
    Ok(())
}

mod exact {
    use harness::Select;

    use super::*;

    #[harness::e2e(isolated, trace)]
    async fn views_and_effects_see_a_program_on_a_host(s: Scenario) -> Result {
        let (a, b, effects) = (s.host("a")?, s.host("b")?, s.effects());
        let _server = b.run_blocking(|| TcpListener::bind("0.0.0.0:80"))?;
        let client = peer(&s, &a).observed_by(&effects).start().await?;

        client.write_stdin(format!("do hold tcp {}:80\n", b.address())).await?;
        client.expect("did it").await?;

        assert_eq!(s.processes().find(Select::name("peer")).await?.pid(), client.pid());
        assert_says(s.finish().await?.stable(), "connect [host:b]:80");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_program_on_a_host_can_be_on_a_disk(s: Scenario) -> Result {
        let (a, disk) = (s.host("a")?, s.disk("data")?);
        s.write("data/old", "kept")?;
        sh(&s, "rm data/old; echo lost > data/new").on_host(&a).on_disk(&disk).run().await?;

        disk.power_cut().await?;

        assert_eq!(sh(&s, "cat data/*").on_host(&a).run().await?.stdout(), "kept");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_checks_repeated_calls_from_a_host_share_a_line(s: Scenario) -> Result {
        let (a, service) = (s.host("a")?, s.service().await?);
        let route = service.on("POST", "/poll").reply(200, "");
        peer(&s, &a).start().await?;

        s.eventually("three calls", || async {
            a.run(async { reqwest::Client::new().post(service.url() + "/poll").send().await })
                .await?;
            Ok(route.requests()?.len() == 3)
        })
        .await?;

        assert_eq!(s.finish().await?.stable().to_string().matches("POST /poll").count(), 1);
        Ok(())
    }
}
