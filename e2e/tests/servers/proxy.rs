//! The proxy, between sockets of the test's own.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use e2e::assert_says;
use harness::proxy::Proxy;
use harness::{Blocking, ErrorKind, Result, Scenario};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

struct Rig {
    link: Proxy,
    server: TcpListener,
}

impl Rig {
    fn new(s: &Scenario) -> Result<Self> {
        let port = s.port()?;
        Ok(Self { server: TcpListener::bind(port.addr())?, link: s.proxy(port).blocking()? })
    }

    fn dial(&self) -> io::Result<TcpStream> {
        TcpStream::connect(self.link.port().addr())
    }

    /// A client, and the server's end of its connection.
    fn pair(&self) -> io::Result<(TcpStream, TcpStream)> {
        Ok((self.dial()?, self.server.accept()?.0))
    }

    /// Whether `socket` has nothing to read, once the proxy has dealt with all that it was sent.
    fn is_quiet(&self, socket: &TcpStream) -> Result<bool> {
        // A change comes after the traffic before it, and this one can never apply.
        self.link.cut_after(u64::MAX).blocking()?;
        socket.set_nonblocking(true)?;
        let peeked = socket.peek(&mut [0]);
        socket.set_nonblocking(false)?;
        Ok(peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock))
    }

    /// Fails unless the only faults that have touched nothing are those of `is_quiet`.
    fn finish(&self) {
        let report = self.link.finish().blocking();
        assert_eq!(report.reasons(), ["unfired-fault"]);
        let text = report.to_string();
        assert_eq!(
            text.matches("the fault `").count(),
            text.matches("the fault `cut_after").count(),
            "{text}"
        );
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, text: &str) -> io::Result<()> {
    from.write_all(text.as_bytes())?;
    let mut got = vec![0; text.len()];
    to.read_exact(&mut got)?;
    assert_eq!(got, text.as_bytes());
    Ok(())
}

fn rest(mut socket: &TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).map(|_| bytes)
}

fn is_reset(socket: &TcpStream) -> bool {
    rest(socket).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionReset)
}

#[harness::e2e]
fn a_half_close_and_a_reset_pass_through(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (client, mut server) = rig.pair()?;
    pass(&server, &client, "greeting")?;

    client.shutdown(Shutdown::Write)?;
    assert_eq!(rest(&server)?, b"");
    server.write_all(b"last words")?;
    drop(server);
    assert_eq!(rest(&client)?, b"last words");

    let (mut client, server) = rig.pair()?;
    client.write_all(b"unread")?;
    server.peek(&mut [0])?;
    drop(server);
    assert!(is_reset(&client));
    Ok(())
}

#[harness::e2e]
fn a_client_of_a_server_that_is_down_is_reset(s: Scenario) -> Result {
    let link = s.proxy(s.port()?).blocking()?;
    assert!(TcpStream::connect(link.port().addr()).map_or(true, |client| is_reset(&client)));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn a_cut_resets_and_refuses_until_it_is_healed(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (client, server) = rig.pair()?;

    rig.link.cut().blocking()?;

    assert!(is_reset(&client) && is_reset(&server));
    assert_eq!(rig.dial().unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    rig.link.heal().blocking()?;
    let (client, server) = rig.pair()?;
    pass(&client, &server, "again")?;
    Ok(s.assert_order("proxy.cut", "proxy.heal")?)
}

#[harness::e2e]
fn a_cut_with_nothing_open_fires_on_the_first_caller(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    rig.link.cut().blocking()?;
    assert!(rig.dial().map_or(true, |client| is_reset(&client)));
    Ok(())
}

#[harness::e2e]
fn a_cut_in_one_direction_leaves_the_other(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (mut client, server) = rig.pair()?;

    rig.link.to_server().cut().blocking()?;

    client.write_all(b"lost")?;
    assert_eq!(rest(&server)?, b"");
    Ok(pass(&server, &client, "still heard")?)
}

#[harness::e2e]
fn a_silence_holds_bytes_ends_and_new_connections(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (mut client, mut server) = rig.pair()?;

    rig.link.blackhole().blocking()?;
    client.write_all(b"one ")?;
    server.write_all(b"reply")?;
    assert!(rig.is_quiet(&server)? && rig.is_quiet(&client)?);
    client.write_all(b"two")?;
    client.shutdown(Shutdown::Write)?;
    let late = rig.dial()?;
    assert!(rig.is_quiet(&server)?);
    rig.server.set_nonblocking(true)?;
    assert!(rig.server.accept().is_err());
    rig.server.set_nonblocking(false)?;

    rig.link.heal().blocking()?;

    assert_eq!(rest(&server)?, b"one two");
    drop(server);
    assert_eq!(rest(&client)?, b"reply");
    pass(&late, &rig.server.accept()?.0, "late")?;
    rig.finish();
    Ok(())
}

#[harness::e2e]
fn a_silence_in_one_direction_is_healed_alone(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (mut client, mut server) = rig.pair()?;
    rig.link.to_client().blackhole().blocking()?;

    pass(&client, &server, "request")?;
    server.write_all(b"r")?;
    rig.link.to_server().heal().blocking()?;

    assert!(rig.is_quiet(&client)?);
    rig.link.to_client().heal().blocking()?;
    client.read_exact(&mut [0])?;
    rig.finish();
    Ok(())
}

#[harness::e2e]
#[case::silenced(true)]
#[case::unread(false)]
fn a_sender_has_to_wait_and_nothing_is_lost(s: Scenario, #[case] is_silenced: bool) -> Result {
    let rig = Rig::new(&s)?;
    let (mut client, server) = rig.pair()?;
    if is_silenced {
        rig.link.blackhole().blocking()?;
    }
    client.set_nonblocking(true)?;
    let block: Vec<u8> = (0..=250).cycle().take(251 * 1024).collect();
    let (mut sent, mut stalls) = (0, 0);
    while stalls < 20 {
        match client.write(&block[sent % 251..]) {
            Ok(count) => (sent, stalls) = (sent + count, 0),
            Err(_) => stalls += rig.link.to_client().heal().blocking().map(|()| 1)?,
        }
        assert!(sent < 64 << 20, "only the kernel's buffers and the proxy's may fill");
    }

    drop(client);
    rig.link.heal().blocking()?;

    let got = rest(&server)?;
    assert_eq!(got.len(), sent);
    assert!(got.chunks(block.len()).all(|chunk| block.starts_with(chunk)));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn a_delay_and_a_throttle_take_their_time_until_they_are_healed(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (mut client, mut server) = rig.pair()?;
    let time = |from, to, text: &str| {
        let began = Instant::now();
        pass(from, to, text).map(|()| began.elapsed())
    };

    rig.link.to_client().delay(Duration::from_millis(80)).blocking()?;
    assert!(time(&server, &client, "slow")? >= Duration::from_millis(80));
    rig.link.to_server().throttle(10_000).blocking()?;
    assert!(time(&client, &server, &"x".repeat(1000))? >= Duration::from_millis(99));

    rig.link.delay(Duration::from_secs(3600)).blocking()?;
    client.write_all(b"x")?;
    rig.link.heal().blocking()?;
    Ok(server.read_exact(&mut [0])?)
}

#[harness::e2e]
#[case(0)]
#[case(5)]
#[case(1 << 20)]
fn exactly_so_many_bytes_pass_before_a_cut(s: Scenario, #[case] limit: usize) -> Result {
    let rig = Rig::new(&s)?;
    let open = rig.pair()?;
    pass(&open.1, &open.0, "not counted")?;
    rig.link.to_client().cut_after(limit as u64).blocking()?;

    for (client, mut server) in [open, rig.pair()?] {
        pass(&client, &server, "a request is not counted either")?;
        let sender = std::thread::spawn(move || while server.write_all(&[7; 4096]).is_ok() {});
        assert_eq!(rest(&client)?.len(), limit);
        sender.join().map_err(|_| "the sender panicked")?;
    }
    Ok(())
}

#[harness::e2e]
fn a_stream_survives_any_run_of_faults_that_lose_nothing(s: Scenario) -> Result {
    let (rig, mut rng) = (Rig::new(&s)?, StdRng::seed_from_u64(3));
    let (mut client, server) = rig.pair()?;
    let (mut sent, reader) = (Vec::new(), std::thread::spawn(move || rest(&server)));
    for _ in 0..200 {
        let link = [rig.link.clone(), rig.link.to_server(), rig.link.to_client()]
            [rng.random_range(0..3)]
        .clone();
        match rng.random_range(0..4) {
            0 => link.blackhole().blocking()?,
            1 => link.delay(Duration::from_millis(2)).blocking()?,
            2 => link.throttle(rng.random_range(1..1_000_000)).blocking()?,
            _ => link.heal().blocking()?,
        }
        let bytes: Vec<u8> = (0..rng.random_range(1..500)).map(|_| rng.random()).collect();
        client.write_all(&bytes)?;
        sent.extend(bytes);
    }
    drop(client);
    rig.link.heal().blocking()?;

    assert_eq!(reader.join().map_err(|_| "the reader panicked")??, sent);
    assert_eq!(rig.link.finish().blocking().reasons(), ["unfired-fault"]);
    Ok(())
}

#[harness::e2e]
fn holding_up_a_close_counts_once_it_is_healed(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (client, server) = rig.pair()?;
    rig.link.blackhole().blocking()?;
    drop(client);
    rig.link.heal().blocking()?;
    assert_eq!(rest(&server)?, b"");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn has_a_fault_that_only_the_teardown_touches(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let ((mut client, server), _dropped) = (rig.pair()?, rig.pair()?);
    rig.link.blackhole().blocking()?;
    s.defer(async move { Ok(client.write_all(b"goodbye").map(|()| drop(server))?) });
    Ok(())
}

#[harness::e2e]
async fn a_fault_that_touches_no_traffic_fails_the_test(s: Scenario) -> Result {
    let report = crate::fails(&s, "proxy::has_a_fault_that_only_the_teardown_touches", "").await?;
    assert_says(report, "the fault `blackhole` on `proxy` touched no traffic");

    let link = Rig::new(&s)?.link;
    link.cut().await?;
    link.to_server().delay(Duration::from_micros(1500)).await?;
    link.throttle(1).await?;
    link.cut_after(9).await?;
    let report = link.finish().await;
    assert_eq!(report.reasons(), ["unfired-fault"]);
    for step in ["`cut`", "`delay 1.5ms to server`", "`throttle 1B/s`", "`cut_after 9B`"] {
        assert_says(&report, step);
    }
    assert_eq!(link.cut().await.unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}

#[harness::e2e]
fn a_delay_does_not_make_the_sender_wait(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let (mut client, server) = rig.pair()?;
    rig.link.delay(Duration::from_secs(3600)).blocking()?;

    // More than the kernel's buffers take.
    client.write_all(&vec![7; 32 << 20])?;

    drop(client);
    rig.link.heal().blocking()?;
    assert_eq!(rest(&server)?.len(), 32 << 20);
    Ok(())
}

#[harness::e2e]
fn a_server_on_the_loopback_of_ipv6_is_reached(s: Scenario) -> Result {
    let port = s.port()?;
    let Ok(server) = TcpListener::bind(("::1", port.number())) else { return Ok(()) };
    let (client, server) = Rig { server, link: s.proxy(port).blocking()? }.pair()?;
    Ok(pass(&client, &server, "over IPv6")?)
}

#[harness::e2e]
fn many_connections_are_all_served(s: Scenario) -> Result {
    let rig = Rig::new(&s)?;
    let pairs = (0..40).map(|_| rig.pair()).collect::<io::Result<Vec<_>>>()?;
    rig.link.blackhole().blocking()?;
    pairs.iter().try_for_each(|(client, _)| (&*client).write_all(b"x"))?;
    rig.link.heal().blocking()?;
    Ok(pairs.iter().try_for_each(|(_, server)| (&*server).read_exact(&mut [0]))?)
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn has_no_server(s: Scenario) -> Result {
    let link = s.proxy(s.port()?).blocking()?;
    Ok(rest(&TcpStream::connect(link.port().addr())?).map(drop)?)
}

#[harness::e2e]
async fn a_report_says_that_a_proxy_found_no_server(s: Scenario) -> Result {
    let report = crate::fails(&s, "proxy::has_no_server", "").await?;
    assert_says(report, "[proxy] reset a client, as nothing listened on port");
    Ok(())
}
