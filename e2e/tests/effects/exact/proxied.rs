//! A command that has the variables of `proxy_env()` reaches loopback only.
//!
//! Each inner test has a network of its own, so that nothing could leave even if the guard failed.

use std::net::{TcpListener, UdpSocket};

use e2e::assert_says;
use harness::Verdict::Violated;
use harness::{Command, ErrorKind, Result, Scenario};

use super::{calls, finding};

/// An address of that network which is not a loopback one.
const OUTSIDE: &str = "192.0.2.1";
const SET_UP: &str = r#"set -e
    ip link set lo up; ip address add 192.0.2.1/32 dev lo
    printf 'nameserver %s\nsearch office.invalid\n' "$NAME_SERVER" > resolv.conf
    mount --bind resolv.conf /etc/resolv.conf; hostname box
    exec "$@""#;

/// What an inner test's runner has printed.
async fn isolated(s: &Scenario, test: &str, case: &str, name_server: &str) -> Result<String> {
    let unshare = s.command("unshare").arg("-Urnmu");
    if !unshare.clone().arg("true").output().await?.status().success() {
        s.skip("this machine gives no namespaces to an unprivileged user");
    }
    let wrapper = unshare.args(["sh", "-c", SET_UP, "sh"]).env("NAME_SERVER", name_server);
    let runner = e2e::inner_under(s, wrapper, &format!("exact::proxied::{test}"));
    let output = runner.env("CASE", case).output().await?;
    assert_eq!(output.status().success(), output.stdout().contains(" 1 passed;"), "{output}");
    Ok(output.stdout().into())
}

async fn proxied(s: &Scenario, command: Command) -> Result<Command> {
    Ok(command.envs(s.service().await?.proxy_env()))
}

#[harness::e2e]
#[ignore = "needs a network of its own; another test runs it"]
async fn strays(s: Scenario) -> Result {
    let case = std::env::var("CASE")?;
    let (tcp, udp) = (TcpListener::bind((OUTSIDE, 443))?, UdpSocket::bind((OUTSIDE, 443))?);
    let command = match &*case {
        "curl" => e2e::sh(&s, "env -i curl https://api.example.invalid; true"),
        "fetch" => {
            let script = "fetch('https://api.example.invalid').catch(() => {})";
            s.command("env").args(["NODE_USE_ENV_PROXY=", "node", "-e", script])
        }
        "node" => {
            let script = "require('dns').resolve4('api.example.invalid', () => {})";
            s.command("node").args(["-e", script])
        }
        script => calls(&s, script),
    };

    proxied(&s, command).await?.run().await?;

    tcp.set_nonblocking(true).and(udp.set_nonblocking(true))?;
    assert!(tcp.accept().is_err() && udp.recv(&mut [0; 9]).is_err(), "it got through");
    Ok(())
}

#[harness::e2e(requires = ["unshare", "ip", "mount", "hostname", "curl", "node"])]
#[case::tcp("-connect 192.0.2.1:443", "`calls` tried to connect to 192.0.2.1:443")]
#[case::a_datagram(
    "udp 0.0.0.0:0; -send 192.0.2.1:443",
    "`calls` tried to connect to 192.0.2.1:443"
)]
#[case::a_connected_one(
    "udp 0.0.0.0:0; aim 192.0.2.1:443; -send",
    "`calls` tried to connect to 192.0.2.1"
)]
#[case::a_child_without_the_variables("curl", "`sh` > `curl` tried to look up api.example.invalid")]
#[case::nodes_fetch("fetch", "`env` > `node` tried to look up api.example.invalid")]
#[case::a_resolver_of_its_own("node", "`node` tried to look up api.example.invalid")]
async fn an_attempt_fails_the_test_although_the_program_succeeds(
    s: Scenario,
    #[case] case: &str,
    #[case] said: &str,
) -> Result {
    let report = isolated(&s, "strays", case, OUTSIDE).await?;

    for part in [said, "HTTPS_PROXY", r#"env_remove("HARNESS_LOOPBACK_ONLY")"#, " 1 failed;"] {
        assert_says(&report, part);
    }
    assert!(!report.contains("it got through"), "{report}");
    Ok(())
}

#[harness::e2e(requires = ["unshare", "ip", "mount", "hostname"])]
#[case::on_loopback("127.0.0.53")]
#[case::with_no_route_to_it("192.0.2.53")]
async fn a_look_up_fails_it_wherever_the_name_server_is(s: Scenario, #[case] at: &str) -> Result {
    let report = isolated(&s, "strays", "-resolve api.example.invalid", at).await?;
    assert_says(report, "`calls` tried to look up api.example.invalid");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs a network of its own; another test runs it"]
async fn behaves(s: Scenario) -> Result {
    let _listeners = (TcpListener::bind((OUTSIDE, 443))?, TcpListener::bind("127.0.0.1:80")?);
    let script = "connect localhost:80; -resolve box; udp 0.0.0.0:0; aim 192.0.2.1:53";
    proxied(&s, calls(&s, script)).await?.run().await?;

    let stray = proxied(&s, calls(&s, "connect 192.0.2.1:443")).await?;
    assert_eq!(s.defer_command(stray.clone()).unwrap_err().kind(), ErrorKind::Refused);
    stray.env_remove("HARNESS_LOOPBACK_ONLY").run().await?;

    // A test that has a rule of its own judges the attempt itself.
    let effects = s.effects();
    effects.deny_connects();
    let stray = proxied(&s, calls(&s, "-resolve api.example.invalid")).await?;
    stray.observed_by(&effects).run().await?;
    assert_eq!(effects.summary(), ["forbidden connect [dns]:53"]);
    finding(&effects, Violated, "forbidden-connect").await;
    Ok(())
}

#[harness::e2e(requires = ["unshare", "ip", "mount", "hostname"])]
async fn loopback_the_machines_own_name_and_a_waiver_pass(s: Scenario) -> Result {
    assert_says(isolated(&s, "behaves", "", "192.0.2.53").await?, " 1 passed;");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs a tracer above it; another test runs it"]
async fn cannot_be_kept(s: Scenario) -> Result {
    let command = proxied(&s, s.command("true")).await?;
    let refusal = command.clone().run().await.unwrap_err();
    assert_says(&refusal, "needs ptrace");
    assert_says(&refusal, "`proxy_env()` has it observed");
    command.env_remove("HARNESS_LOOPBACK_ONLY").run().await?;
    Ok(())
}

#[harness::e2e(trace)]
async fn where_ptrace_is_refused_the_command_does_not_start(s: Scenario) -> Result {
    let output = e2e::inner(&s, "exact::proxied::cannot_be_kept").run().await?;
    assert_says(output.stdout(), " 1 passed;");
    Ok(())
}
