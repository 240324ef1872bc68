//! A real server, with its threads and its timers, under hung syncs and failed reads.

use std::time::Duration;

use e2e::assert_says;
use harness::effects::{Call, Effects, Errno};
use harness::{Command, Ready, Result, Scenario};

/// Starts Redis, and returns its client.
async fn redis(s: &Scenario, effects: &Effects, policy: &str) -> Result<Command> {
    s.mkdir("data")?;
    let port = s.port()?.to_string();
    let server = s.command("redis-server").args(["--bind", "127.0.0.1", "--port", &port]);
    let server = server.args(["--dir", "data", "--appendonly", "yes", "--appendfsync", policy]);
    let server = server.args(["--enable-debug-command", "yes"]).observed_by(effects);
    server.ready(Ready::line("Ready to accept")).start().await?;
    Ok(s.command("redis-cli").args(["-p", &port]))
}

#[harness::e2e(requires = "redis-server")]
async fn redis_answers_only_once_it_has_synced(s: Scenario) -> Result {
    let effects = s.effects();
    let cli = redis(&s, &effects, "always").await?;

    effects.hang(Call::Sync, "data");
    let client = cli.args(["set", "k", "v"]).start().await?;
    effects.wait_for_faults().await?;
    client.expect_no("OK", Duration::from_millis(100)).await?;
    effects.heal();

    assert_eq!(client.wait().await?.stdout(), "OK\n");
    Ok(())
}

#[harness::e2e(requires = "redis-server")]
async fn redis_serves_on_while_its_background_sync_hangs(s: Scenario) -> Result {
    let effects = s.effects();
    let cli = redis(&s, &effects, "everysec").await?;

    effects.hang(Call::Sync, "data").always();
    cli.clone().args(["set", "k", "v"]).run().await?;
    effects.wait_for_faults().await?;

    assert_eq!(cli.args(["get", "k"]).run().await?.stdout(), "v\n");
    Ok(())
}

#[harness::e2e(requires = "redis-server")]
async fn a_running_redis_meets_a_read_error(s: Scenario) -> Result {
    let effects = s.effects();
    let reload = redis(&s, &effects, "no").await?.args(["debug", "reload"]);

    effects.fail(Call::Read, "data/dump.rdb", Errno::EIO);

    assert_says(reload.clone().output().await?, "Error trying to load");
    assert_eq!(reload.run().await?.stdout(), "OK\n");
    Ok(())
}
