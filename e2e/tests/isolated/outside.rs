//! Nothing gets out of an isolated test, and each attempt is named.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::FromRawFd;

use e2e::{assert_says, failure_of, sh};
use harness::{Command, Ready, Result, Scenario, json};

fn toss(s: &Scenario, target: &str) -> Command {
    s.command(harness::bin!("peer")).args(["do", "toss", "tcp", target])
}

fn any_address(target: &str) -> &'static str {
    if target.starts_with('[') { "[::]:0" } else { "0.0.0.0:0" }
}

/// Sends `datagram`, and returns the error that comes back for it.
fn refusal_of(socket: &UdpSocket, target: &str, datagram: &[u8]) -> Result<std::io::Error> {
    socket.connect(target)?;
    socket.send(datagram)?;
    Ok(socket.recv(&mut [0; 64]).err().ok_or("it was answered")?)
}

#[harness::e2e(isolated, snapshot = "../../../snapshots")]
fn every_kind_of_attempt_is_refused_and_listed(s: Scenario) -> Result {
    s.outside()?.allow("*");
    let _wildcards = (TcpListener::bind("[::]:443")?, UdpSocket::bind("[::]:443")?);

    for target in
        ["Api.Example.invalid:443", "192.0.2.1:443", "[2001:db8::1]:443", "10.213.9.9:443"]
    {
        for _ in 0..3 {
            assert_eq!(
                TcpStream::connect(target).unwrap_err().kind(),
                ErrorKind::ConnectionRefused
            );
            let refusal = refusal_of(&UdpSocket::bind(any_address(target))?, target, b"x")?;
            assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
        }
    }
    "only-looked-up.invalid:1".to_socket_addrs()?;
    Ok(())
}

#[harness::e2e(isolated)]
#[case::ipv4("192.0.2.1", libc::AF_INET, libc::IPPROTO_ICMP, 8)]
#[case::ipv6("[2001:db8::1]", libc::AF_INET6, libc::IPPROTO_ICMPV6, 128)]
fn a_ping_is_refused(
    s: Scenario,
    #[case] host: &str,
    #[case] family: i32,
    #[case] protocol: i32,
    #[case] echo: u8,
) -> Result {
    let outside = s.outside()?.expect(host);
    // SAFETY: the call takes no pointer.
    let socket = unsafe { libc::socket(family, libc::SOCK_DGRAM, protocol) };
    assert!(socket >= 0);
    // SAFETY: the descriptor is new, and nothing else owns it.
    let socket = unsafe { UdpSocket::from_raw_fd(socket) };

    for _ in 0..2 {
        let refusal = refusal_of(&socket, &format!("{host}:1"), &[echo, 0, 0, 0, 0, 0, 0, 1])?;
        assert!(
            matches!(refusal.raw_os_error(), Some(libc::EHOSTUNREACH | libc::EACCES)),
            "{refusal}"
        );
    }
    assert_eq!(outside.attempts(), [format!("{} (ping)", host.trim_matches(['[', ']']))]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn what_stays_inside_is_no_attempt_and_adds_no_evidence(s: Scenario) -> Result {
    s.outside()?.allow("unused.invalid");
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname")?;
    let _servers = (TcpListener::bind("0.0.0.0:53")?, UdpSocket::bind("0.0.0.0:53")?);

    for name in ["localhost", "app.localhost", machine.trim()] {
        TcpStream::connect((name, 53))?;
    }
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.set_broadcast(true)?;
    for neighbours in ["255.255.255.255:9", "10.213.255.255:9", "224.0.0.251:5353"] {
        socket.send_to(b"x", neighbours)?;
    }
    socket.connect("192.0.2.1:53")?;
    assert_eq!(TcpListener::bind("192.0.2.1:80").unwrap_err().kind(), ErrorKind::AddrNotAvailable);

    let evidence = s.finish().await?;
    assert_eq!(evidence.stable(), &json!({ "schema": "harness.evidence.v1" }));
    assert_eq!(evidence.full()["fixtures"], json!([]));
    Ok(())
}

#[harness::e2e(isolated)]
async fn an_attempt_can_be_allowed_expected_and_awaited(s: Scenario) -> Result {
    let outside = s.outside()?.expect("*.Metrics.invalid:443").expect("192.0.2.1");
    let wait = outside.wait_for_attempt("[2001:DB8::1]:25");

    for target in ["a.b.metrics.invalid:443", "192.0.2.1:1", "[2001:db8::1]:25", "late.invalid:80"]
    {
        toss(&s, target).fails(1).await?;
    }

    wait.await?;
    outside.allow("late.invalid.");
    Ok(())
}

#[harness::e2e(isolated)]
fn a_target_can_name_a_protocol_and_covers_the_look_up_that_leads_to_it(s: Scenario) -> Result {
    s.outside()?.expect("*:123/udp").expect("api.invalid/tcp").allow("spelled.invalid:443");

    UdpSocket::bind("0.0.0.0:0")?.send_to(b"x", "time.invalid:123")?;
    assert!(TcpStream::connect("api.invalid:443").is_err());
    "spelled.invalid:443".to_socket_addrs()?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_address_of_a_name_reads_as_that_name(s: Scenario) -> Result {
    s.outside()?.allow("*.invalid");
    s.secret("Hunter2Hunter2");
    s.redact("4f9a1c", "bucket");
    s.service().await?.serve_as("served.invalid")?.serve_as("192.0.2.7")?;
    let address_of = |name: &str| -> Result<String> {
        Ok((name, 443).to_socket_addrs()?.next().ok_or("it has no address")?.to_string())
    };

    let mut names = vec!["served.invalid".to_owned()];
    names.extend((0..300).map(|number| format!("n{number}.invalid")));
    for name in names {
        let address = address_of(&name)?;
        assert_eq!(s.normalize(&address), format!("[host:{name}]:443"));
        assert_eq!(address.len(), "198.18.100.100:443".len());
    }
    for (name, shown) in [
        ("Hunter2Hunter2.invalid", "[host:[token].invalid]:443"),
        ("4f9a1c.invalid", "[host:[bucket].invalid]:443"),
        ("192.0.2.7", "192.0.2.7:443"),
    ] {
        assert_eq!(s.normalize(&address_of(name)?), shown);
    }
    let address = address_of("known-later.invalid")?;
    s.secret("known-later");
    assert_eq!(s.normalize(&address), "[host:[token].invalid]:443");
    Ok(())
}

#[harness::e2e(isolated)]
fn a_deferred_command_cannot_get_out(s: Scenario) -> Result {
    let script = r#""$1" do toss tcp 192.0.2.1:80; [ $? = 1 ]"#;
    s.defer_command(sh(&s, script).arg(harness::bin!("peer")))?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn an_attempt_names_its_host(s: Scenario) -> Result {
    let (outside, db) = (s.outside()?.allow("*"), s.host("db")?);
    let _wildcard = TcpListener::bind("[::]:443")?;

    for target in ["api.invalid:443", "[2001:db8::1]:443", "10.213.0.77:443"] {
        toss(&s, target).on_host(&db).fails(1).await?;
    }
    let socket = db.run_blocking(|| UdpSocket::bind("0.0.0.0:0"))?;
    assert_eq!(refusal_of(&socket, "192.0.2.1:53", b"x")?.kind(), ErrorKind::ConnectionRefused);
    "api.invalid:1".to_socket_addrs()?;

    let attempts = [
        "10.213.0.77:443 from db",
        "192.0.2.1:53 (udp) from db",
        "[2001:db8::1]:443 from db",
        "api.invalid (look-up)",
        "api.invalid:443 from db",
    ];
    assert_eq!(outside.attempts(), attempts);
    Ok(())
}

#[harness::e2e(isolated)]
fn a_host_can_be_tried_before_it_is_made_and_take_the_machines_name(s: Scenario) -> Result {
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname")?;
    assert!(TcpStream::connect("late:80").is_err());

    for name in ["late", machine.trim()].into_iter().filter(|name| !name.starts_with("localhost")) {
        let address = s.host(name)?.address();
        assert_eq!(Vec::from_iter((name, 80).to_socket_addrs()?), [(address, 80).into()]);
    }
    Ok(())
}

#[harness::e2e(isolated)]
fn a_long_flood_on_an_allowed_target_hides_nothing(s: Scenario) -> Result {
    let outside = s.outside()?.allow("*");
    for [target, neighbour] in
        [["192.0.2.1:8125", "192.0.2.2:8125"], ["[2001:db8::1]:8125", "[2001:db8::2]:8125"]]
    {
        let socket = UdpSocket::bind(any_address(target))?;
        for round in 0..20_000 {
            socket.send_to(b"x", target)?;
            if round == 2 {
                outside.attempts();
            }
        }
        socket.send_to(b"x", target.replace("8125", "8126"))?;
        socket.send_to(b"x", neighbour)?;
    }
    assert_eq!(outside.attempts().len(), 6, "{outside:?}");
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn swallows_the_error(s: Scenario) -> Result {
    s.outside()?.allow("api.example.invalid:80").allow("*.api.example.invalid");
    sh(&s, r#""$1" do toss tcp api.example.invalid:443 || true"#)
        .arg(harness::bin!("peer"))
        .run()
        .await?;
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn calls_home_as_it_stops(s: Scenario) -> Result {
    let script = r#"trap '"$1" do toss tcp 192.0.2.9:4317; exit 0' TERM; echo up; while :; do sleep 0.01; done"#;
    sh(&s, script).arg(harness::bin!("peer")).ready(Ready::line("up")).start().await?;
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn only_looks_up(s: Scenario) -> Result {
    s.secret("Hunter2Hunter2");
    "Hunter2Hunter2.leak.invalid:1".to_socket_addrs()?;
    "plain.invalid:1".to_socket_addrs()?;
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn sends_after_the_finish(s: Scenario) -> Result {
    s.finish().await?;
    UdpSocket::bind("[::]:0")?.send_to(b"x", "[2001:db8::1]:123")?;
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn expects_in_vain(s: Scenario) -> Result {
    s.outside()?.expect("updates.invalid:443");
    "updates.invalid:443".to_socket_addrs()?;
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn strays_beside_its_targets(s: Scenario) -> Result {
    s.outside()?.allow("*:123").expect("api.invalid:443/tcp");
    "telemetry.invalid:443".to_socket_addrs()?;
    UdpSocket::bind("0.0.0.0:0")?.send_to(b"x", "api.invalid:443")?;
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn calls_home_in_a_cleanup(s: Scenario) {
    let toss = toss(&s, "192.0.2.1:80");
    s.defer_after_stop(async move {
        toss.fails(1).await?;
        Ok(())
    });
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn allows_a_url(s: Scenario) -> Result {
    s.outside()?.allow("https://example.invalid");
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn tries_too_many_ports(s: Scenario) -> Result {
    let (outside, socket) = (s.outside()?.allow("*"), UdpSocket::bind("0.0.0.0:0")?);
    for port in 1..=1001 {
        socket.send_to(b"x", ("192.0.2.1", port))?;
        if port % 100 == 0 {
            outside.attempts();
        }
    }
    Ok(())
}

/// The harness's reader cannot run while this process is stopped.
#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn overflows(s: Scenario) -> Result {
    s.outside()?.allow("*");
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let (body, target) = (nix::unistd::getpid(), std::net::SocketAddr::from(([192, 0, 2, 1], 9)));
    // SAFETY: the child takes no lock but the allocator's, which `fork` leaves free.
    if let nix::unistd::ForkResult::Parent { child } = unsafe { nix::unistd::fork()? } {
        nix::sys::wait::waitpid(child, None)?;
        return Ok(());
    }
    let _ = nix::sys::signal::kill(body, nix::sys::signal::SIGSTOP);
    for thread in std::fs::read_dir(format!("/proc/{body}/task"))?.flatten() {
        let stat = thread.path().join("stat");
        while std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") T ")) {
            std::thread::yield_now();
        }
    }
    for _ in 0..20_000 {
        let _ = socket.send_to(&[0; 1400], target);
    }
    let _ = nix::sys::signal::kill(body, nix::sys::signal::SIGCONT);
    // SAFETY: it ends the child without running any of the parent's code.
    unsafe { libc::_exit(0) }
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
fn loses_its_resolv_conf(_s: Scenario) -> Result {
    // SAFETY: the path is terminated.
    assert_eq!(unsafe { libc::umount2(c"/etc/resolv.conf".as_ptr(), libc::UMOUNT_NOFOLLOW) }, 0);
    Ok(())
}

#[harness::e2e(isolated)]
#[case::unwatched("loses_its_resolv_conf", &["/etc/resolv.conf was replaced"])]
#[case::swallowed("swallows_the_error", &[
    "something tried to connect to api.example.invalid:443, which is outside the test",
    r#"`s.outside()?.allow("api.example.invalid:443")`, or `expect`"#,
    r#"`service.serve_as("api.example.invalid")?`"#,
])]
#[case::at_shutdown("calls_home_as_it_stops", &["tried to connect to 192.0.2.9:4317"])]
#[case::look_up("only_looks_up", &["tried to look up plain.invalid", "tried to look up [token].leak.invalid"])]
#[case::late("sends_after_the_finish", &["tried to send a datagram to [2001:db8::1]:123"])]
#[case::unmet("expects_in_vain", &["nothing tried to reach updates.invalid:443", "updates.invalid (look-up)"])]
#[case::beside("strays_beside_its_targets", &[
    "tried to look up telemetry.invalid",
    "tried to send a datagram to api.invalid:443",
    "nothing tried to reach api.invalid:443/tcp",
])]
#[case::cleanup("calls_home_in_a_cleanup", &["tried to connect to 192.0.2.1:80"])]
#[case::bad_target("allows_a_url", &["is no target: give a host and perhaps a port"])]
#[case::full("tries_too_many_ports", &["more than 1000 different attempts"])]
#[case::overflow("overflows", &["came too fast to be read"])]
async fn the_test_fails(s: Scenario, #[case] test: &str, #[case] parts: &[&str]) -> Result {
    let report = failure_of(&s, &format!("outside::{test}")).await?;

    for part in parts {
        assert_says(&report, part);
    }
    assert!(!report.to_lowercase().contains("hunter2"), "{report}");
    if test == "swallows_the_error" && !e2e::is_portable() {
        assert_says(&report, "asked by  `peer`");
    }
    Ok(())
}

#[harness::e2e]
fn there_is_no_outside_without_isolation(s: Scenario) {
    let refusal = s.outside().unwrap_err();
    assert_eq!(refusal.kind(), harness::ErrorKind::Refused);
    assert_says(refusal, "#[harness::e2e(isolated)]");
}
