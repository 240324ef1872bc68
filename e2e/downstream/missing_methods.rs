//! With no features, each marked line must have one error, which names that feature.

use harness::{Result, Scenario};

#[harness::shared] // shared
async fn number(_: Scenario) -> Result<u8> {
    Ok(1)
}

#[harness::e2e]
async fn calls(s: Scenario) -> Result {
    let mut app = s.command("cat").start().await?;
    s.stub("git")?.on(["tag"]).stdout("v1"); // stub
    assert!(s.stub_calls().is_empty()); // stub
    let _ = s.worker().path(); // worker
    let _ = s.duplex_worker()?; // duplex
    let _ = s.attached_command(); // attached
    let _ = s.deny_writes("secret")?; // deny
    let _ = s.deny_writes_fresh("secret")?; // deny
    let _ = s.deny_writes_fresh_in(".", "secret")?; // deny
    s.service().await?.on("GET", "/"); // http
    let _ = s.https_service().await?; // tls
    let _ = s.command("sh").terminal().start().await?; // terminal
    let _ = s.proxy(s.port()?).await?; // proxy
    let _ = s.partition([&app], [&app]).await?; // proxy
    let _ = s.host("db")?; // isolated
    let _ = s.link(&(), &()); // isolated
    let _ = s.command("true").on_host(&()).run(); // isolated
    let effects = s.effects(); // effects
    let _ = s.outside(); // isolated
    let _ = s.command("true").observed_by(&()).run(); // effects
    let _ = s.clock(); // clock
    let _ = s.command("true").on_clock(&()).run(); // clock
    let _ = s.disk("data"); // disk
    let _ = s.command("true").on_disk(&()).run(); // disk
    let _ = s.crash_test("data", s.command("true")); // crash
    let _ = s.crash_test_with("data", ()); // crash
    let _ = s.chaos([&app]); // chaos
    let _ = s.history(()); // history
    let _ = s.rng(); // rng
    let _ = s.soak(&mut app, 3); // soak
    let _ = s.tmux(); // tmux
    assert_eq!(number(&s).await?, 1);
    drop(effects);
    Ok(())
}
