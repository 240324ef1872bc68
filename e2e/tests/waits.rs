//! `eventually`, `always`, `wait_for_json`, `assert_order` and `defer`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use harness::{Attempt, Blocking, ErrorKind, Ready, Result, Scenario, Signal, Verdict, json};

const BRIEF: Duration = Duration::from_millis(100);

#[harness::e2e]
async fn a_check_may_be_a_plain_closure(s: Scenario) -> Result {
    let (up, mut looks) = (s.dir().join("up"), 0);
    s.always("plain", || true);
    s.always("fallible", || Ok("1".parse::<u8>()? == 1));
    let server = e2e::sh(&s, "echo 7 > new; mv new up; exec cat");
    let server = server.ready(Ready::when(move || up.exists()));
    server.ready(Ready::when(|| Ok("1".parse::<u8>()? == 1))).start().await?;

    let third = s.eventually("the third look", || {
        looks += 1;
        (looks == 3).then_some(looks)
    });
    assert_eq!(third.await?, 3);
    let number = s.eventually("a number", || Ok(Some(s.read("up")?.trim().parse::<u8>()?)));
    assert_eq!(number.await?, 7);
    s.eventually("a command", || Ok(s.command("true").output().blocking()?.status().success()))
        .await?;
    let own = s.clone();
    tokio::spawn(async move { own.eventually("in a task", || own.dir().exists()).await }).await??;

    assert_eq!(s.finish().await?.stable()["commands"].as_array().unwrap().len(), 1);
    Ok(())
}

#[harness::e2e]
async fn a_plain_check_fails_as_an_async_one_does(s: Scenario) {
    let never = s.within(BRIEF).eventually("never", || Attempt::<()>::not_yet("depth 7")).await;
    e2e::assert_says(never.unwrap_err(), "depth 7");
    let fatal = s.eventually("a file", || Ok(s.read("missing")?.is_empty())).await;
    e2e::assert_says(fatal.unwrap_err(), "while waiting for `a file`: cannot read");
    assert_eq!(s.always("never true", || false).finish().await.reasons(), ["broken"]);
}

#[harness::e2e]
#[should_panic(expected = "`done` returns `Option<bool>`")]
async fn a_plain_check_cannot_return_an_optional_bool(s: Scenario) {
    let _ = s.eventually("done", || Some(false)).await;
}

#[harness::e2e]
#[should_panic(expected = "`done` returns `Option<bool>`")]
async fn a_fallible_check_cannot_return_an_optional_bool(s: Scenario) {
    let _ = s.eventually("done", || Ok(Some(true))).await;
}

#[harness::e2e]
async fn an_async_check_can_return_an_optional_bool(s: Scenario) -> Result {
    assert!(!s.eventually("an answer", || async { Ok(Some(false)) }).await?);
    Ok(())
}

#[harness::e2e]
async fn eventually_returns_what_the_check_found(s: Scenario) -> Result {
    let mut looks = 0;
    let found = s.eventually("the third look", || {
        looks += 1;
        async move { Ok((looks == 3).then_some(looks)) }
    });
    assert_eq!(found.await?, 3);
    Ok(())
}

#[harness::e2e]
async fn a_check_can_return_a_type_of_the_tests_own(s: Scenario) -> Result {
    struct Depth(usize);
    impl harness::Observation for Depth {
        type Output = ();

        fn into_attempt(self) -> Attempt {
            if self.0 == 0 { Attempt::Done(()) } else { Attempt::not_yet(self.0) }
        }
    }

    let left = AtomicUsize::new(2);
    s.eventually("an empty queue", || async { Ok(Depth(left.fetch_sub(1, SeqCst) - 1)) }).await?;
    assert_eq!(left.load(SeqCst), 0);
    Ok(())
}

#[harness::e2e]
async fn a_timeout_shows_the_last_observation(s: Scenario) {
    let wait = s
        .within(BRIEF)
        .eventually("an empty queue", || async { Ok(Attempt::<()>::not_yet("depth 7")) });

    let error = wait.await.unwrap_err();

    assert_eq!((error.kind(), error.verdict()), (ErrorKind::TimedOut, Verdict::Unproven));
    assert!(
        error.to_string().contains("`an empty queue`")
            && error.to_string().ends_with("last seen depth 7"),
        "{error}"
    );
}

#[harness::e2e]
async fn a_fatal_error_ends_the_wait_at_once(s: Scenario) {
    let looks = AtomicUsize::new(0);
    let check = || async {
        if looks.fetch_add(1, SeqCst) == 1 { Err("broken for good".into()) } else { Ok(false) }
    };

    let error = s.eventually("health", check).await.unwrap_err();

    assert!(error.to_string().ends_with("while waiting for `health`: broken for good"), "{error}");
    assert_eq!(looks.load(SeqCst), 2);
}

#[harness::e2e]
async fn a_missing_or_half_written_file_is_not_yet(s: Scenario) -> Result {
    let brief = s.within(BRIEF);
    assert!(
        brief.wait_for_json("a/b.json").await.unwrap_err().to_string().ends_with("no such file")
    );
    s.write("a/b.json", r#"{"pid": "#)?;
    assert!(
        brief
            .wait_for_json("a/b.json")
            .await
            .unwrap_err()
            .to_string()
            .contains("EOF while parsing")
    );

    let (value, written) = tokio::join!(s.wait_for_json("a/b.json"), async {
        s.write("a/b.json", "\u{feff}{\"pid\": 5}\r\n")
    });

    written?;
    assert_eq!(value?, json!({ "pid": 5 }));
    assert!(s.wait_for_json("a").await.unwrap_err().to_string().contains("not a regular file"));
    Ok(())
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn an_invariant_is_held_violated_or_unproven(s: Scenario) -> Result {
    let breaches = Arc::new(AtomicUsize::new(0));
    let (lock, seen) = (s.dir().join("lock"), breaches.clone());
    s.always("left to the harness", || async { Ok(true) });
    let broken = s.always("no lock file", move || {
        let locked = lock.exists();
        seen.fetch_add(locked.into(), SeqCst);
        async move { Ok(!locked) }
    });
    let blind = s.always("unreadable", || async { Err("cannot look".into()) });

    let lock = s.write("lock", "")?;
    s.eventually("the breach is seen", || async { Ok(breaches.load(SeqCst) > 0) }).await?;
    std::fs::remove_file(lock)?;

    let report = broken.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec!["broken"]));
    assert_eq!(report, broken.finish().await);
    assert_eq!(blind.finish().await.verdict(), Verdict::Unproven);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn breaks_an_invariant_on_its_last_line(s: Scenario) -> Result {
    let file = s.dir().join("file");
    s.always("no file", move || std::future::ready(Ok(!file.exists())));
    s.write("file", "")?;
    Ok(())
}

#[harness::e2e]
async fn a_broken_invariant_fails_a_test_that_returns_ok(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "breaks_an_invariant_on_its_last_line").await?;
    assert!(report.contains("the invariant `no file` was broken"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn events_are_ordered_only_when_the_observations_allow(s: Scenario) -> Result {
    let verdict = |first, second| {
        s.assert_order(first, second).map_or_else(|error| error.verdict(), |()| Verdict::Held)
    };
    let mut api = s
        .command("sh")
        .name("api")
        .args(["-c", "echo up; exec cat"])
        .ready(Ready::line("up"))
        .start()
        .await?;
    s.mark("served");
    api.restart(Signal::Kill).await?;
    s.mark("restarted");

    assert_eq!(verdict("api.ready#1", "served"), Verdict::Held);
    assert_eq!(verdict("served", "api.exit"), Verdict::Held);
    assert_eq!(verdict("api.exit", "api.start#2"), Verdict::Held);
    assert_eq!(verdict("restarted", "api.exit"), Verdict::Violated);
    assert_eq!(verdict("served", "served"), Verdict::Unproven);
    assert_eq!(verdict("api.start", "served"), Verdict::Unproven, "it happened twice");
    assert_eq!(verdict("served", "never"), Verdict::Unproven);
    Ok(())
}

#[harness::e2e]
async fn cleanups_run_newest_first_while_processes_are_up(s: Scenario) -> Result {
    let server = Arc::new(s.command("cat").start().await?);
    for word in ["first\n", "second\n"] {
        let server = server.clone();
        s.defer(async move {
            server.write_stdin(word).await?;
            server.wait_for_line(word.trim()).await?;
            Ok(())
        });
    }

    s.finish().await?;

    assert_eq!(server.stdout(), "second\nfirst\n");
    assert!(!server.is_running());
    assert!(s.command("true").run().await.unwrap_err().to_string().contains("has finished"));
    Ok(())
}

/// Without an event, each wait would last until its next check, at least 5 ms after the first.
#[cfg(target_os = "linux")]
#[harness::e2e]
async fn a_new_file_wakes_its_wait_before_the_timer_does(s: Scenario) -> Result {
    use std::task::{Context, Waker};
    use std::time::{Duration, Instant};

    for attempt in 0..200 {
        let (file, began) = (s.dir().join(attempt.to_string()), Instant::now());
        let mut wait = std::pin::pin!(s.wait_for_file(&file));
        assert!(wait.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        std::fs::write(&file, "written")?;
        wait.await?;
        if began.elapsed() < Duration::from_millis(4) {
            return Ok(());
        }
    }
    panic!("no wait ended sooner than polling would have ended it");
}

#[harness::e2e]
async fn a_wait_is_send_even_if_its_result_is_not(s: Scenario) -> Result {
    fn sendable<F: Future + Send>(future: F) -> F {
        future
    }

    let wait = s.eventually("a number", || async { Ok(Some(std::rc::Rc::new(7))) });

    assert_eq!(*sendable(wait).await?, 7);
    Ok(())
}
