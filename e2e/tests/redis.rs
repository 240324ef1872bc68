//! Against the real redis-server.
#![cfg(feature = "programs")]

use harness::{Command, Port, Ready, Result, Scenario, Signal};

fn daemon(s: &Scenario, port: Port) -> Command {
    let ping = s.command("redis-cli").args(["-p", &port.to_string(), "ping"]);
    s.command("redis-server")
        .args(["--daemonize", "yes", "--bind", "127.0.0.1", "--pidfile", "redis.pid"])
        .args(["--appendonly", "yes", "--appendfsync", "always"])
        .args(["--port", &port.to_string(), "--dir"])
        .arg(s.dir())
        .ready(Ready::port(port))
        // Redis listens while it is still loading its data.
        .ready(Ready::when(move || {
            let ping = ping.clone().run();
            async { Ok(ping.await?.stdout() == "PONG\n") }
        }))
}

#[harness::e2e(requires = "redis-server", snapshot = "../../snapshots")]
async fn data_survives_sigkill(s: Scenario) -> Result {
    let port = s.port()?;
    let mut redis = daemon(&s, port).start().await?;
    let cli = s.command("redis-cli").args(["-p", &port.to_string()]);

    cli.clone().args(["set", "k", "v"]).run().await?;
    redis.restart(Signal::Kill).await?;

    assert_eq!(cli.args(["get", "k"]).run().await?.stdout(), "v\n");
    Ok(())
}

#[harness::e2e(requires = "redis-server")]
async fn a_daemon_that_exits_0_on_a_taken_port_is_not_ready(s: Scenario) -> Result {
    let port = s.port()?;
    let _first = daemon(&s, port).start().await?;

    let error = daemon(&s, port).start().await.unwrap_err().to_string();

    // The portable back end has only the status of the process that launched the daemon.
    let ending = if e2e::is_portable() { "exited with code 0" } else { "exited with code 1" };
    assert!(error.contains(ending) && error.contains("a process outside this command"), "{error}");
    Ok(())
}

#[harness::e2e(requires = "redis-server")]
async fn stop_reaches_the_daemon_and_lets_it_shut_down(s: Scenario) -> Result {
    let redis = daemon(&s, s.port()?).start().await?;
    s.wait_for_json("redis.pid").await?;

    assert!(redis.stop().await?.abandoned().is_empty());

    assert!(
        !s.dir().join("redis.pid").exists(),
        "redis removes its PID file only in an orderly shutdown"
    );
    Ok(())
}

#[harness::e2e(requires = "redis-server", snapshot = "../../snapshots")]
async fn a_replica_catches_up_after_its_link_was_cut(s: Scenario) -> Result {
    let (first, second) = (s.port()?, s.port()?);
    let link = s.proxy(first).await?;
    let server = |name: &str, port: Port| {
        let log = format!("{name}.log");
        let redis = s.command("redis-server").name(name).args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
        ]);
        let redis =
            redis.args(["--save", "", "--repl-diskless-sync-delay", "0", "--logfile", &log]);
        redis.log_file(log).deny_output("BUG REPORT").ready(Ready::line("Ready to accept"))
    };
    let cli = |port: Port| s.command("redis-cli").args(["-p", &port.to_string()]);
    server("primary", first).start().await?;
    let replica =
        server("replica", second).args(["--replicaof", "127.0.0.1", &link.port().to_string()]);
    let replica = replica.start().await?;
    replica.expect("sync: Finished with success").await?;

    link.cut().await?;
    replica.expect("Connection with master lost").await?;
    cli(first).args(["set", "k", "v"]).run().await?;
    assert_eq!(cli(second).args(["get", "k"]).run().await?.stdout(), "\n");
    link.heal().await?;

    replica.expect("Successful partial resynchronization").await?;
    let has_it = || async { Ok(cli(second).args(["get", "k"]).run().await?.stdout() == "v\n") };
    Ok(s.eventually("the replica has the key", has_it).await?)
}
