//! The delays of fakes, proxies and links follow the clock.

use std::time::Duration;

use harness::{Command, Fault, Port, Process, Ready, Result, Scenario};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// Echoes each datagram.
const UDP_SERVER: &str = "import socket
server = socket.socket(type=socket.SOCK_DGRAM); server.bind(('0.0.0.0', 7000)); print('up')
while True: server.sendto(*server.recvfrom(9))";

fn python(s: &Scenario, script: &str) -> Command {
    s.command("python3").args(["-uSc", script]).on_clock(&s.clock())
}

/// It prints the status of each reply, and asks again ten minutes later.
async fn start_poller(s: &Scenario, port: Port) -> Result<Process> {
    let script = r"import socket, sys, time
while True:
    with socket.create_connection(('127.0.0.1', sys.argv[1])) as server:
        server.send(b'GET / HTTP/1.0\r\n\r\n')
        print(server.makefile().read().split()[1])
    time.time(); time.sleep(600)";
    Ok(python(s, script).arg(port.to_string()).start().await?)
}

#[harness::e2e(requires = "python3")]
async fn advance_stops_at_the_end_of_each_delay(s: Scenario) -> Result {
    let service = s.service().await?;
    let route = service.on("GET", "/").reply(503, "no");
    route.fault(Fault::Delay(5 * MINUTE).always());
    let poller = start_poller(&s, service.port()).await?;

    s.clock().advance(2 * HOUR - MINUTE).await?;

    assert_eq!(poller.stdout(), "503\n".repeat(8));
    Ok(())
}

#[harness::e2e(requires = "python3")]
async fn a_jump_ends_a_delay_only_when_it_is_due(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(200, "ok").fault(Fault::Delay(HOUR));
    let poller = start_poller(&s, service.port()).await?;

    s.clock().set(s.clock().now() + 2 * HOUR).await?;
    s.clock().jump(59 * MINUTE).await?;
    assert_eq!(poller.stdout(), "");
    s.clock().jump(MINUTE).await?;
    assert_eq!(poller.stdout(), "200\n");
    Ok(())
}

#[harness::e2e]
async fn what_a_jump_leaves_of_a_delay_passes_in_real_time(s: Scenario) -> Result {
    s.stub("git")?.on(["push"]).fault(Fault::Delay(HOUR));
    let push = e2e::sh(&s, "date > began; git push").on_clock(&s.clock()).start().await?;

    s.clock().jump(HOUR - SECOND / 2).await?;

    assert!(push.wait().await?.status().success());
    Ok(())
}

#[harness::e2e]
async fn a_delay_that_is_older_than_the_clock_follows_it(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on(["push"]).fault(Fault::Delay(HOUR));
    let push = e2e::sh(&s, "git push; echo pushed").off_clock().start().await?;
    git.wait_for_calls(1).await?;

    s.command("sleep").arg("86400").on_clock(&s.clock()).start().await?;
    s.clock().jump(HOUR).await?;

    assert_eq!(push.stdout(), "pushed\n");
    Ok(())
}

#[harness::e2e]
async fn a_worker_pauses_by_the_clock(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on_launch().stderr_bytes(b"1").pause(HOUR).stderr_bytes(b"2").exit(0);
    let host = e2e::sh(&s, "date > began; $1 2>&1").arg(worker.path());
    let host = host.on_clock(&s.clock()).start().await?;

    s.clock().jump(59 * MINUTE).await?;
    assert_eq!(host.stdout(), "1");
    s.clock().jump(MINUTE).await?;
    assert_eq!(host.stdout(), "12");
    Ok(())
}

#[harness::e2e(requires = "python3")]
async fn a_proxy_delays_by_the_clock(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(200, "ok");
    let proxy = s.proxy(service.port()).await?;
    proxy.delay(10 * MINUTE).await?;
    let poller = start_poller(&s, proxy.port()).await?;

    s.clock().advance(19 * MINUTE).await?;
    assert_eq!(poller.stdout(), "");
    s.clock().advance(2 * HOUR - 20 * MINUTE).await?;
    assert_eq!(poller.stdout(), "200\n".repeat(4));
    Ok(())
}

#[harness::e2e(requires = "python3")]
async fn a_throttle_counts_the_time_that_is_skipped(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(200, "x".repeat(36_000));
    let proxy = s.proxy(service.port()).await?;
    proxy.to_client().throttle(10).await?;
    let poller = start_poller(&s, proxy.port()).await?;

    s.clock().advance_in_steps(58 * MINUTE, 10 * MINUTE).await?;
    assert_eq!(poller.stdout(), "");
    s.clock().jump(3 * MINUTE).await?;
    assert_eq!(poller.stdout(), "200\n");
    Ok(())
}

#[harness::e2e(isolated, requires = "python3")]
async fn a_link_delays_by_the_clock(s: Scenario) -> Result {
    let (near, far) = (s.host("near")?, s.host("far")?);
    python(&s, UDP_SERVER).on_host(&far).ready(Ready::line("up")).start().await?;
    s.link(&near, &far).delay(10 * MINUTE).await?;
    let script = "import socket, sys, time
client = socket.socket(type=socket.SOCK_DGRAM); began = time.time()
while True:
    client.sendto(b'?', (sys.argv[1], 7000)); client.recv(9)
    print(round((time.time() - began) / 60))";
    let client = python(&s, script).arg(far.address().to_string()).on_host(&near).start().await?;

    s.clock().advance(31 * MINUTE).await?;

    assert_eq!(client.stdout(), "10\n20\n30\n");
    Ok(())
}
