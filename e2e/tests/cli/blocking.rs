//! One blocking helper, wherever it is called from.

use std::time::Duration;

use harness::{Blocking, Result, Scenario};

/// More waits than a task's budget allows, and some that need a runtime's timers and scheduler.
fn helper(s: &Scenario) -> Result {
    let echo = s.command("cat").start().blocking()?;
    for round in 0..150 {
        echo.write_stdin(format!("<{round}>")).blocking()?;
        echo.expect(format!("<{round}>")).blocking()?;
    }
    let check = || async {
        tokio::task::yield_now().await;
        let never = tokio::time::timeout(Duration::from_millis(1), std::future::pending::<()>());
        Ok(never.await.is_err() && s.command("echo").run().blocking()?.stdout() == "\n")
    };
    s.eventually("a check that blocks too", check).blocking()?;
    Ok(())
}

#[harness::e2e]
fn in_a_sync_test_and_its_threads(s: Scenario) -> Result {
    helper(&s)?;
    std::thread::spawn(move || helper(&s)).join().unwrap()
}

#[harness::e2e]
async fn in_an_async_test_with_a_paused_clock(s: Scenario) -> Result {
    tokio::time::pause();
    helper(&s)?;
    tokio::spawn(async move { helper(&s) }).await?
}

#[harness::e2e(flavor = "multi_thread", worker_threads = 1)]
async fn in_a_task_and_in_a_blocking_task(s: Scenario) -> Result {
    let other = s.clone();
    tokio::spawn(async move { helper(&s) }).await??;
    tokio::task::spawn_blocking(move || helper(&other)).await?
}

#[harness::e2e]
fn in_handlers_that_wait_for_another_fake(s: Scenario) -> Result {
    s.stub("inner")?.on(["x"]).stdout("deep");
    let scenario = s.clone();
    s.stub("outer")?.on(["x"]).handle(move |process| {
        let s = scenario.clone();
        async move {
            let inner = s.command("inner").arg("x").run().blocking()?;
            process.write_stdout(inner.stdout()).blocking()?;
            Ok(())
        }
    });

    let script = "for i in 1 2 3 4 5 6 7 8; do outer x & done; wait";
    assert_eq!(e2e::sh(&s, script).run().blocking()?.stdout(), "deep".repeat(8));
    Ok(())
}
