//! Faults on the packets between hosts.
//!
//! A datagram that was dropped shows by its absence before one that was sent after the heal.

use std::io::{self, ErrorKind as Io, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use e2e::{assert_says, failure_of};
use harness::network::Host;
use harness::{ErrorKind, Result, Scenario};

const FOREVER: Duration = Duration::from_secs(3600);
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 1, 2, 3);

/// A host with a UDP socket on port 7.
struct Node {
    host: Host,
    socket: UdpSocket,
}

fn nodes<const N: usize>(s: &Scenario) -> [Node; N] {
    std::array::from_fn(|number| {
        let host = s.host(["a", "b", "c"][number]).expect("a host");
        let socket = host.run_blocking(|| UdpSocket::bind("0.0.0.0:7")).expect("a free port");
        Node { host, socket }
    })
}

impl Node {
    fn send(&self, to: &Self, text: &str) {
        self.socket.send_to(text.as_bytes(), (to.host.address(), 7)).expect("a route");
    }

    fn receive(&self) -> String {
        let mut buffer = vec![0; 64 << 10];
        let size = self.socket.recv(&mut buffer).expect("a datagram");
        String::from_utf8_lossy(&buffer[..size]).into()
    }

    /// All that comes before `end`.
    fn heard(&self) -> Vec<String> {
        std::iter::repeat_with(|| self.receive()).take_while(|text| text != "end").collect()
    }

    /// All that has come by now, up to a marker that `from` sends.
    fn heard_with_marker(&self, from: &Self) -> Vec<String> {
        from.send(self, "end");
        self.heard()
    }

    /// Both ends of a connection to `server`.
    fn connect(&self, server: &Self) -> io::Result<(TcpStream, TcpStream)> {
        let listener =
            server.host.run_blocking(|| TcpListener::bind((server.host.address(), 0)))?;
        let client = self.host.run_blocking(|| TcpStream::connect(listener.local_addr()?))?;
        Ok((client, listener.accept()?.0))
    }
}

/// Sends `size` bytes, and checks that they all arrive.
fn transfer((mut client, mut server): (TcpStream, TcpStream), size: usize) -> Result {
    let (sent, mut received) = (Vec::from_iter(0..=250_u8).repeat(size / 251), Vec::new());
    std::thread::scope(|threads| {
        threads.spawn(|| client.write_all(&sent).and_then(|()| client.shutdown(Shutdown::Write)));
        server.read_to_end(&mut received)
    })?;
    assert!(received == sent);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_blackhole_is_one_way(s: Scenario) -> Result {
    let [a, b, c] = nodes(&s);
    let link = s.link(&a.host, &b.host);

    link.blackhole().await?;
    a.send(&b, "lost");
    a.send(&c, "aside");
    b.send(&a, "back");

    assert_eq!([c.receive(), a.receive()], ["aside", "back"]);
    link.heal().await?;
    assert_eq!(b.heard_with_marker(&a), [""; 0]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_blackhole_stalls_tcp_until_it_is_healed(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (mut client, mut server) = a.connect(&b)?;
    let _listener = b.host.run_blocking(|| TcpListener::bind("b:80"))?;
    let link = s.link(&a.host, &b.host).both_ways();

    link.blackhole().await?;
    client.write_all(b"!")?;
    let address = (b.host.address(), 80).into();
    let new =
        a.host.run_blocking(|| TcpStream::connect_timeout(&address, Duration::from_millis(50)));

    assert_eq!(new.unwrap_err().kind(), Io::TimedOut);
    server.set_nonblocking(true)?;
    assert_eq!(server.read(&mut [0]).unwrap_err().kind(), Io::WouldBlock);
    link.heal().await?;
    server.set_nonblocking(false)?;
    assert_eq!(server.read(&mut [0])?, 1);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_cut_resets_and_refuses(s: Scenario) -> Result {
    let [a, b, c] = nodes(&s);
    let (idle, from_b, mut aside) = (a.connect(&b)?, b.connect(&a)?, a.connect(&c)?);
    let link = s.link(&a.host, &b.host);

    link.cut().await?;

    for mut end in [idle.0, idle.1, from_b.0, from_b.1] {
        end.set_nonblocking(true)?;
        assert_eq!(end.read(&mut [0]).unwrap_err().kind(), Io::ConnectionReset);
    }
    assert_eq!(a.connect(&b).unwrap_err().kind(), Io::ConnectionRefused);
    assert_eq!(b.connect(&a).unwrap_err().kind(), Io::ConnectionRefused);
    b.send(&a, "back");
    assert_eq!(a.receive(), "back");
    a.socket.connect((b.host.address(), 7))?;
    a.socket.send(&[0; 4000])?;
    assert_eq!(a.socket.recv(&mut [0]).unwrap_err().kind(), Io::ConnectionRefused);
    aside.0.write_all(b"!")?;
    assert_eq!(aside.1.read(&mut [0])?, 1);
    link.heal().await?;
    transfer(a.connect(&b)?, 1000)
}

#[harness::e2e(isolated)]
async fn a_cut_resets_a_connection_that_a_silence_has_stalled(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (mut client, mut server) = a.connect(&b)?;
    let link = s.link(&a.host, &b.host).both_ways();
    link.blackhole().await?;
    client.write_all(b"lost")?;

    link.cut().await?;

    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), Io::ConnectionReset);
    assert_eq!(server.read(&mut [0]).unwrap_err().kind(), Io::ConnectionReset);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_cut_takes_effect_among_other_faults(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let ((mut client, _server), (half_closed, mut other_half)) = (a.connect(&b)?, a.connect(&b)?);
    drop(half_closed);
    assert_eq!(other_half.read(&mut [0])?, 0);
    let (there, back) = (s.link(&a.host, &b.host), s.link(&b.host, &a.host));
    there.loss(1.0).await?;
    back.delay(FOREVER).await?;
    client.write_all(b"lost")?;
    b.send(&a, "held");

    there.cut().await?;

    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), Io::ConnectionReset);
    assert!(other_half.write_all(b"!").is_err());
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_delay_keeps_the_order_and_the_contents(s: Scenario) -> Result {
    let ([a, b], delay) = (nodes(&s), Duration::from_millis(30));
    s.link(&a.host, &b.host).delay(delay).await?;
    let mut sent = Vec::from_iter((0..50).map(|number| number.to_string()));
    sent.push("fragments ".repeat(900));
    let began = Instant::now();

    sent.iter().for_each(|text| a.send(&b, text));

    assert_eq!(b.receive(), sent[0]);
    assert!(began.elapsed() >= delay);
    assert_eq!(b.heard_with_marker(&a), sent[1..]);
    transfer(a.connect(&b)?, 8 << 20)
}

#[harness::e2e(isolated)]
async fn packets_in_flight_meet_a_heal_or_a_new_fault(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let link = s.link(&a.host, &b.host);

    link.delay(FOREVER).await?;
    a.send(&b, "released");
    link.heal().await?;
    link.delay(FOREVER).await?;
    a.send(&b, "caught");
    s.partition([&a.host], [&b.host]).await?.heal().await?;
    link.heal().await?;

    assert_eq!(b.heard_with_marker(&a), ["released"]);
    Ok(())
}

/// Which of 100 datagrams survive a loss of 30%.
async fn survivors(s: &Scenario) -> Result<Vec<String>> {
    let [a, b] = nodes(s);
    let link = s.link(&a.host, &b.host);
    link.loss(0.3).await?;
    (0..100).for_each(|number| a.send(&b, &number.to_string()));
    link.heal().await?;
    Ok(b.heard_with_marker(&a))
}

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
async fn prints_survivors(s: Scenario) -> Result {
    let survivors = survivors(&s).await?;
    assert!((45..95).contains(&survivors.len()), "{survivors:?}");
    println!("survivors: {}", survivors.join(" "));
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_seed_decides_what_is_lost(s: Scenario) -> Result {
    let mut runs = Vec::new();
    for seed in ["1", "1", "2"] {
        let inner = e2e::inner(&s, "links::prints_survivors").arg("--show-output");
        let output = inner.env("HARNESS_SEED", seed).run().await?;
        let line = output.stdout().lines().find_map(|line| line.split_once("survivors: "));
        runs.push(line.ok_or("no survivors")?.1.to_owned());
    }
    assert_eq!(runs[0], runs[1]);
    assert_ne!(runs[0], runs[2]);
    Ok(())
}

/// How many IP packets have come to a host.
fn packets_at(host: &Host) -> Result<usize> {
    let table = host.run_blocking(|| std::fs::read_to_string("/proc/thread-self/net/dev"))?;
    let row = table.split_once("eth0:").ok_or("no eth0")?.1;
    Ok(row.split_whitespace().nth(1).ok_or("no count")?.parse()?)
}

#[harness::e2e(isolated)]
async fn tcp_gets_through_loss_and_duplicates_of_single_packets(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (connection, link) = (a.connect(&b)?, s.link(&a.host, &b.host));
    link.loss(0.02).await?;
    link.both_ways().duplicate(0.05).await?;

    transfer(connection, 2 << 20)?;

    assert!(packets_at(&b.host)? > (2 << 20) / 1500);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_duplicate_arrives_twice(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let link = s.link(&a.host, &b.host);
    link.duplicate(1.0).await?;
    a.send(&b, "twice");
    link.heal().await?;
    assert_eq!(b.heard_with_marker(&a), ["twice", "twice"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn broadcasts_and_multicasts_meet_each_links_faults(s: Scenario) -> Result {
    let [a, b, c] = nodes(&s);
    let own = UdpSocket::bind("0.0.0.0:7")?;
    for socket in [&b.socket, &c.socket, &own] {
        socket.join_multicast_v4(&GROUP, &Ipv4Addr::UNSPECIFIED)?;
    }
    a.socket.set_broadcast(true)?;
    let link = s.link(&a.host, &b.host);
    link.blackhole().await?;

    for address in [Ipv4Addr::new(10, 213, 255, 255), Ipv4Addr::BROADCAST, GROUP] {
        a.socket.send_to(address.to_string().as_bytes(), (address, 7))?;
        assert_eq!(c.receive(), address.to_string());
        assert_eq!(own.recv_from(&mut [0; 20])?.1.ip(), a.host.address());
    }

    link.heal().await?;
    a.socket.send_to(b"end", (GROUP, 7))?;
    assert_eq!([b.heard(), c.heard()], [[""; 0]; 2]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn partitions_overlap_and_heal_alone(s: Scenario) -> Result {
    let [a, b, c] = nodes(&s);
    let wide = s.partition([&a.host], [&b.host, &c.host]).await?;
    let narrow = s.partition([&b.host], [&a.host]).await?;
    b.send(&a, "both");
    a.send(&c, "wide");
    b.send(&c, "within");

    wide.heal().await?;
    s.link(&a.host, &b.host).both_ways().heal().await?;
    b.send(&a, "narrow");

    assert_eq!(c.heard_with_marker(&a), ["within"]);
    narrow.heal().await?;
    assert_eq!(a.heard_with_marker(&b), [""; 0]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_process_stands_for_its_host(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let on_a = s.command("cat").on_host(&a.host).start().await?;
    let on_b = s.command("cat").on_host(&b.host).start().await?;
    let nowhere = s.command("cat").name("nowhere").start().await?;

    let split = s.partition([&on_a], [&on_b]).await?;
    a.send(&b, "lost");
    split.heal().await?;

    assert_eq!(b.heard_with_marker(&a), [""; 0]);
    assert_says(s.partition([&on_a], [&nowhere]).await.unwrap_err(), "`nowhere` is on no host");
    assert_says(s.partition([&on_a], [&on_a]).await.unwrap_err(), "`a` is on both sides");
    assert_says(s.partition([&a.host], []).await.unwrap_err(), "a host on each side");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_unix_socket_across_a_partition_is_reported(s: Scenario) -> Result {
    let ([a, b, c], path) = (nodes(&s), s.socket_path("api"));
    let listener = a.host.run_blocking(|| UnixListener::bind(&path))?;
    let across = s.partition([&a.host], [&b.host]).await?;
    let within = s.partition([&a.host, &b.host], [&c.host]).await?;
    a.send(&b, "lost");
    a.send(&c, "lost");

    let _ends = (b.host.run_blocking(|| UnixStream::connect(&path))?, listener.accept()?);

    across.heal().await?;
    assert_eq!(across.finish().await.reasons(), ["bypassed"]);
    assert!(within.finish().await.reasons().is_empty());
    Ok(())
}

#[harness::e2e(isolated)]
async fn senseless_faults_are_refused(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let link = s.link(&a.host, &b.host);
    for share in [0.0, -1.0, 30.0, f64::NAN] {
        assert_eq!(link.loss(share).await.unwrap_err().kind(), ErrorKind::Refused);
    }
    assert_says(link.delay(Duration::ZERO).await.unwrap_err(), "use `heal()`");
    assert_says(s.link(&a.host, &a.host).cut().await.unwrap_err(), "two different hosts");
    assert!(link.finish().await.reasons().is_empty());
    assert_says(link.cut().await.unwrap_err(), "judged already");
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn misses_the_traffic(s: Scenario) -> Result {
    let [a, b, c] = nodes(&s);
    let connection = c.connect(&a)?;
    s.link(&a.host, &b.host).blackhole().await?;
    s.link(&b.host, &a.host).loss(1e-8).await?;
    s.partition([&a.host], [&c.host]).await?;
    // Of these, only the kernels' own answers meet the blackhole and the partition.
    b.socket.send_to(b"to a closed port", (a.host.address(), 9))?;
    b.send(&a, "the other way");
    a.receive();
    drop(connection);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_fault_that_touched_nothing_is_unproven(s: Scenario) -> Result {
    let report = failure_of(&s, "links::misses_the_traffic").await?;
    assert_says(&report, "the fault `blackhole` on `a->b` touched no traffic");
    assert_says(&report, "the fault `loss 0.000001%` on `b->a` touched no traffic");
    assert_says(&report, "the partition touched no traffic");
    Ok(())
}

/// Has the two ends talk until TCP delays its acknowledgements, so that the last one is still to come.
fn chat((client, server): &mut (TcpStream, TcpStream)) -> io::Result<()> {
    for _ in 0..5 {
        client.write_all(b"?")?;
        server.read_exact(&mut [0])?;
        server.write_all(b"!")?;
        client.read_exact(&mut [0])?;
    }
    Ok(())
}

/// A figure of a host's TCP, from the file `snmp` or `netstat`.
fn tcp_count(host: &Host, file: &str, heading: &str) -> Result<u64> {
    let path = format!("/proc/thread-self/net/{file}");
    let table = host.run_blocking(|| std::fs::read_to_string(path))?;
    let mut rows = table.lines().filter(|row| row.starts_with("Tcp")).map(|row| row.split(' '));
    let mut columns = rows.next().ok_or("no headings")?.zip(rows.next().ok_or("no figures")?);
    Ok(columns.find(|(name, _)| *name == heading).ok_or("no such figure")?.1.parse()?)
}

#[harness::e2e(isolated)]
async fn bytes_that_are_sent_again_after_they_arrived_fire_nothing(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (mut ends, there) = (a.connect(&b)?, s.link(&a.host, &b.host));
    there.blackhole().await?;
    ends.1.write_all(b"arrives, but is never acknowledged")?;
    ends.0.read_exact(&mut [0; 34])?;
    let split = s.partition([&a.host], [&b.host]).await?;
    let before = tcp_count(&b.host, "snmp", "RetransSegs")?;

    s.eventually("a retransmission", || async {
        Ok(tcp_count(&b.host, "snmp", "RetransSegs")? > before)
    })
    .await?;

    split.heal().await?;
    there.heal().await?;
    assert_eq!(split.finish().await.reasons(), ["unfired-fault"]);
    assert_eq!(there.finish().await.reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_partition_right_after_a_chat_fires_nothing(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let mut ends = a.connect(&b)?;
    chat(&mut ends)?;
    let split = s.partition([&a.host], [&b.host]).await?;
    // The client's own acknowledgement may have got through just in time.
    s.eventually("two retransmissions, or no need for any", || async {
        let sockets =
            b.host.run_blocking(|| std::fs::read_to_string("/proc/thread-self/net/tcp"))?;
        let is_waiting = sockets.contains(" 01 00000001:");
        Ok(!is_waiting || tcp_count(&b.host, "snmp", "RetransSegs")? > 1)
    })
    .await?;

    drop(ends);

    assert_eq!(split.finish().await.reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_partition_fires_on_new_bytes_after_a_chat(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let mut ends = a.connect(&b)?;
    chat(&mut ends)?;
    s.partition([&a.host], [&b.host]).await?;
    Ok(ends.0.write_all(b"!")?)
}

#[harness::e2e(isolated)]
async fn a_lost_acknowledgement_fires_if_bytes_wait_for_it(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (mut client, mut server) = a.connect(&b)?;
    let before = tcp_count(&a.host, "snmp", "OutSegs")?;
    s.link(&a.host, &b.host).blackhole().await?;
    server.write_all(b"1")?;
    client.read_exact(&mut [0])?;
    s.eventually("an acknowledgement", || async {
        Ok(tcp_count(&a.host, "snmp", "OutSegs")? > before)
    })
    .await?;

    // More than TCP sends before it hears of the first byte.
    server.set_nonblocking(true)?;
    assert!(server.write(&[0; 1 << 20])? > 20_000);
    Ok(())
}

#[harness::e2e(isolated)]
async fn keep_alives_fire_nothing_until_a_connection_times_out(s: Scenario) -> Result {
    use nix::sys::socket::{setsockopt, sockopt};

    let [a, b, c] = nodes(&s);
    let (patient, mut hasty) = (a.connect(&b)?, c.connect(&b)?);
    let lasting = s.partition([&a.host], [&b.host]).await?;
    let fatal = s.partition([&c.host], [&b.host]).await?;
    for (client, tries) in [(&patient.0, 100), (&hasty.0, 1)] {
        setsockopt(client, sockopt::TcpKeepIdle, &1)?;
        setsockopt(client, sockopt::TcpKeepInterval, &1)?;
        setsockopt(client, sockopt::TcpKeepCount, &tries)?;
        setsockopt(client, sockopt::KeepAlive, &true)?;
    }

    assert_eq!(hasty.0.read(&mut [0]).unwrap_err().kind(), Io::TimedOut);

    assert!(tcp_count(&a.host, "netstat", "TCPKeepAlive")? > 0);
    lasting.heal().await?;
    fatal.heal().await?;
    assert_eq!(lasting.finish().await.reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_end_of_a_stream_fires_a_fault_that_is_healed(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (client, _server) = a.connect(&b)?;
    let healed = s.partition([&a.host], [&b.host]).await?;
    let lasting = s.partition([&a.host], [&b.host]).await?;

    drop(client);

    healed.heal().await?;
    assert_eq!(lasting.finish().await.reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_broadcast_fires_a_fault_only_if_somebody_listens(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    a.socket.set_broadcast(true)?;
    b.socket.join_multicast_v4(&GROUP, &Ipv4Addr::UNSPECIFIED)?;
    let (all, other_group) = (Ipv4Addr::BROADCAST, Ipv4Addr::new(239, 1, 2, 4));
    for (address, port, is_heard) in [
        (all, 7, true),
        (all, 9, false),
        (GROUP, 7, true),
        (GROUP, 9, false),
        (other_group, 7, false),
    ] {
        let split = s.partition([&a.host], [&b.host]).await?;
        a.socket.send_to(&[0; 4000], (address, port))?;
        split.heal().await?;
        assert_eq!(split.finish().await.reasons().is_empty(), is_heard, "{address}:{port}");
    }
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_heal_of_the_wrong_direction_is_refused(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let (there, back) = (s.link(&a.host, &b.host), s.link(&b.host, &a.host));
    there.blackhole().await?;
    a.send(&b, "lost");

    let refusal = back.heal().await.unwrap_err();

    assert_eq!(refusal.kind(), ErrorKind::Refused);
    assert_says(refusal, "cannot heal `b->a`: it has no fault, but `a->b` has");
    back.both_ways().heal().await?;
    back.heal().await?;
    assert_eq!(b.heard_with_marker(&a), [""; 0]);
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn forgets_to_await(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    let split = s.partition([&a.host], [&b.host]).await?;
    a.send(&b, "lost");
    let _heal = split.heal();
    let _split = s.partition([&a.host], [&b.host]);
    let _silence = s.link(&a.host, &b.host).blackhole();
    let _cut = s.proxy(80_u16).await?.cut();
    let _outage = s.disk("data")?.power_cut().keep_some();
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_fault_that_is_never_awaited_fails_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "links::forgets_to_await").await?;
    for method in ["heal", "partition", "blackhole", "cut", "power_cut"] {
        assert_says(&report, &format!("`{method}` was never awaited"));
    }
    let line = include_str!("links.rs").lines().position(|line| line.contains("let _silence"));
    assert_says(report, &format!("links.rs:{}", line.ok_or("no such line")? + 1));
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_flood_into_a_silence_is_no_loss(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    s.link(&a.host, &b.host).blackhole().await?;
    (0..30_000).for_each(|_| a.send(&b, "flood"));
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn overfills_a_delay(s: Scenario) -> Result {
    let ([a, b], block) = (nodes(&s), "x".repeat(60_000));
    s.link(&a.host, &b.host).delay(FOREVER).await?;
    (0..2300).for_each(|_| a.send(&b, &block));
    Ok(())
}

#[harness::e2e(isolated)]
async fn what_the_switch_loses_is_reported(s: Scenario) -> Result {
    let report = failure_of(&s, "links::overfills_a_delay").await?;
    assert_says(report, "packets that no fault was to drop");
    Ok(())
}

/// Several connections fill their windows at once, which is the most that TCP asks of the switch.
#[cfg(feature = "slow")]
#[harness::e2e(isolated)]
async fn the_switch_keeps_up_with_bulk_transfers(s: Scenario) -> Result {
    let [a, b] = nodes(&s);
    s.link(&a.host, &b.host).both_ways().delay(Duration::from_millis(20)).await?;
    std::thread::scope(|threads| {
        let transfers = [(); 8].map(|()| threads.spawn(|| transfer(a.connect(&b)?, 40 << 20)));
        transfers.into_iter().try_for_each(|transfer| transfer.join().expect("no panic"))
    })
}
