//! The name server of an isolated test, asked byte by byte and through real resolvers.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use harness::{Result, Scenario};

const SERVER: &str = "198.18.0.1:53";
const A: u8 = 1;
const PTR: u8 = 12;
const EDNS: [u8; 11] = [0, 0, 41, 16, 0, 0, 0, 0, 0, 0, 0];

fn query(name: &str, kind: u8) -> Vec<u8> {
    let mut query = vec![0xab, 0xcd, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in name.split('.') {
        query.push(label.len() as u8);
        query.extend(label.bytes());
    }
    query.extend([0, 0, kind, 0, 1]);
    query
}

fn ask(query: &[u8]) -> Result<Vec<u8>> {
    let (socket, mut response) = (UdpSocket::bind("0.0.0.0:0")?, vec![0; 512]);
    socket.send_to(query, SERVER)?;
    let length = socket.recv(&mut response)?;
    response.truncate(length);
    Ok(response)
}

/// The code of a response, and how many answers it has.
fn outcome(response: &[u8]) -> (u8, u8) {
    (response[3] & 0xf, response[7])
}

#[harness::e2e(isolated)]
fn an_answer_repeats_the_question_over_udp_and_tcp(_s: Scenario) -> Result {
    let question = query("LocalHOST", A);
    let header = [0xab, 0xcd, 0x85, 0x80, 0, 1, 0, 1, 0, 0, 0, 0];
    let record = [0xc0, 12, 0, A, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1];
    let wanted = [&header, &question[12..], &record].concat();
    let framed = |message: &[u8]| [&[0, message.len() as u8], message].concat().repeat(2);

    assert_eq!(ask(&question)?, wanted);

    let (mut stream, mut responses) = (TcpStream::connect(SERVER)?, framed(&wanted));
    stream.write_all(&framed(&question))?;
    stream.read_exact(&mut responses)?;
    assert_eq!(responses, framed(&wanted));
    Ok(())
}

#[harness::e2e(isolated)]
fn edns_is_answered_in_kind(_s: Scenario) -> Result {
    let mut question = [&query("localhost", A)[..], &EDNS].concat();
    question[11] = 1;

    let response = ask(&question)?;
    assert_eq!((outcome(&response), response[11]), ((0, 1), 1));
    assert!(response.ends_with(&[0, 0, 41, 4, 208, 0, 0, 0, 0, 0, 0]));

    let version = question.len() - 5;
    question[version] = 1;
    let response = ask(&question)?;
    assert_eq!(outcome(&response), (0, 0));
    assert!(response.ends_with(&[0, 0, 41, 4, 208, 1, 0, 0, 0, 0, 0]));
    Ok(())
}

#[harness::e2e(isolated)]
fn a_malformed_query_gets_an_error_or_nothing(_s: Scenario) -> Result {
    let good = query("example.invalid", A);
    let with = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    let too_long = query(&["x".repeat(63).as_str(); 4].join("."), A);
    let (format_error, not_implemented) = ((1, 0), (4, 0));

    for length in 12..good.len() {
        assert_eq!(outcome(&ask(&good[..length])?), format_error);
    }
    for bad in [with(5, 0), with(5, 2), with(12, 0xc0), with(12, 64), too_long] {
        assert_eq!(outcome(&ask(&bad)?), format_error);
    }
    for unusual in [with(2, 0x28), with(good.len() - 1, 3)] {
        assert_eq!(outcome(&ask(&unusual)?), not_implemented);
    }

    let (socket, mut response) = (UdpSocket::bind("0.0.0.0:0")?, [0; 512]);
    for message in [&[][..], &good[..11], &with(2, 0x80), &query("localhost", A)] {
        socket.send_to(message, SERVER)?;
    }
    socket.recv(&mut response)?;
    assert_eq!(outcome(&response), (0, 1));
    Ok(())
}

#[harness::e2e(isolated)]
async fn only_queries_about_the_outside_are_attempts(s: Scenario) -> Result {
    let outside = s.outside()?.allow("*");
    s.service().await?.serve_as("ours.invalid")?;
    let [.., a, b, c, d] = ask(&query("ours.invalid", A))?[..] else { panic!("no address") };
    let own_ipv6 = format!("1.0.0.0.5.d.a.0.{}5.d.0.0.a.0.d.f.ip6.arpa", "0.".repeat(16));

    assert!(
        ask(&query(&format!("{d}.{c}.{b}.{a}.in-addr.arpa"), PTR))?
            .ends_with(b"\x04ours\x07invalid\0")
    );
    for (name, kind, wanted) in [
        ("ours.invalid", 28, (0, 0)),
        ("ours.invalid", 16, (0, 0)),
        ("_http._tcp.ours.invalid", 33, (3, 0)),
        ("1.0.0.127.in-addr.arpa", PTR, (0, 1)),
        ("1.0.213.10.in-addr.arpa", PTR, (0, 1)),
        (&own_ipv6, PTR, (0, 1)),
        ("1.2.0.192.in-addr.arpa", PTR, (3, 0)),
        ("below.ours.invalid", A, (0, 1)),
        ("_db._tcp.theirs.invalid", 33, (0, 0)),
        ("theirs.invalid", 15, (0, 0)),
        ("theirs.invalid", 16, (0, 0)),
        ("six.invalid", 28, (0, 0)),
        ("odd \n.invalid", 99, (0, 0)),
    ] {
        assert_eq!(outcome(&ask(&query(name, kind))?), wanted, "{name}");
    }

    let attempts = [
        "192.0.2.1 (reverse look-up)",
        "_db._tcp.theirs.invalid (SRV look-up)",
        "below.ours.invalid (look-up)",
        r"odd\032\010.invalid (TYPE99 look-up)",
        "six.invalid (look-up)",
        "theirs.invalid (MX look-up)",
        "theirs.invalid (TXT look-up)",
    ];
    assert_eq!(outside.attempts(), attempts);
    Ok(())
}

#[cfg(feature = "programs")]
mod programs {
    use e2e::{assert_says, inner_under};
    use harness::{Result, Scenario};

    #[harness::e2e(isolated, requires = ["node", "etcdctl"])]
    async fn the_resolvers_of_node_and_go_ask_it(s: Scenario) -> Result {
        let outside = s.outside()?.allow("*.invalid");
        let script = "const dns = require('dns').promises;
            dns.resolve4('ares.invalid').then(([it]) => dns.reverse(it)).then(console.log);
            dns.resolveMx('ares.invalid').catch(() => {})";

        let node = s.command("node").args(["-e", script]).run().await?;
        let etcdctl = s.command("etcdctl").args(["--discovery-srv", "go.invalid", "get", "key"]);
        assert!(!etcdctl.env("GODEBUG", "netdns=go").output().await?.status().success());

        assert_eq!(node.stdout(), "[ 'ares.invalid' ]\n");
        let attempts = [
            "_etcd-client-ssl._tcp.go.invalid (SRV look-up)",
            "_etcd-client._tcp.go.invalid (SRV look-up)",
            "ares.invalid (MX look-up)",
            "ares.invalid (look-up)",
        ];
        assert_eq!(outside.attempts(), attempts);
        Ok(())
    }

    #[harness::e2e(isolated)]
    #[ignore = "another test runs it, on a machine of its making"]
    fn finds_the_name_server(s: Scenario) -> Result {
        let outside = s.outside()?.expect("db:5432");
        assert!(std::net::TcpStream::connect("db:5432").is_err());
        assert!(std::os::unix::net::UnixStream::connect("/run/nscd/socket").is_err());
        std::net::TcpListener::bind("localhost:80")?;
        assert_eq!(outside.attempts(), ["db:5432"]);
        assert_eq!(std::fs::read_to_string("/etc/kept/link")?, "kept\n");
        Ok(())
    }

    #[harness::e2e(isolated, requires = ["unshare", "mount", "hostname"])]
    #[case::no_files("true")]
    #[case::broken_link("ln -s /run/gone resolv.conf")]
    #[case::link("echo search corp.invalid > /run/stub; ln -s ../run/stub resolv.conf")]
    #[case::listed("echo 127.0.0.1 db > hosts")]
    #[case::without_dns("echo 'hosts: files resolve' > nsswitch.conf")]
    #[case::in_a_domain("hostname box.corp.invalid")]
    #[case::nscd(
        r#"mkdir /run/nscd; touch /run/nscd/socket; mount --bind "$NSCD" /run/nscd/socket"#
    )]
    async fn the_machines_settings_do_not_matter(s: Scenario, #[case] change: &str) -> Result {
        let _nscd = std::os::unix::net::UnixListener::bind(s.socket_path("nscd"))?;
        let script = format!(
            r#"set -e; mount -t tmpfs none /run; mount -t tmpfs none /etc; cd /etc
            mkdir kept; echo kept > file; ln -s ../file kept/link; {change}; cd "$HOME"; exec "$0" "$@""#
        );
        let machine = s.command("unshare").args(["-Urmu", "sh", "-c", &script]);
        let machine = machine.env("NSCD", s.socket_path("nscd"));

        let output = inner_under(&s, machine, "dns::programs::finds_the_name_server").run().await?;

        assert_says(output.stdout(), " 1 passed;");
        Ok(())
    }
}
