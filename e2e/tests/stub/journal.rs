//! The one ordered journal across stubs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use harness::{ErrorKind, Result, Scenario, Verdict, json};

use crate::sh;

#[harness::e2e(snapshot = "../../../snapshots")]
async fn it_holds_arguments_directory_chosen_variables_and_stdin(s: Scenario) -> Result {
    s.stub("git")?.record_env("GIT_DIR").on_any();
    s.stub("gh")?.on_any().read_stdin();
    s.write("repo/notes", "Fixes\n")?;

    let script = r#"git tag 'v 1' ''; cd repo; gh release <notes; GIT_DIR="$PWD/.git" git push"#;
    sh(&s, script).env("TOKEN", "secret").run().await?;

    let calls = s.stub_calls();
    assert_eq!(calls.iter().map(|call| call.program()).collect::<Vec<_>>(), ["git", "gh", "git"]);
    assert_eq!(calls[0].args(), ["tag", "v 1", ""]);
    assert_eq!((calls[1].dir(), calls[1].stdin()), (&*s.dir().join("repo"), &b"Fixes\n"[..]));
    assert_eq!((calls[2].env("TOKEN"), calls[2].env("NONE")), (Some("secret"), None));
    assert!(calls[2].status().is_some_and(|status| status.success()));
    assert_eq!(s.stub("git")?.calls().len(), 2);
    assert!(!s.finish().await?.full().to_string().contains("secret"));
    Ok(())
}

#[harness::e2e]
async fn bytes_that_are_not_text_arrive_exactly(s: Scenario) -> Result {
    let odd = OsStr::from_bytes(b"caf\xe9\n");
    let long = "x".repeat(100_000);
    s.stub("tool")?.on([odd, long.as_ref()]);

    s.command("tool").args([odd, long.as_ref()]).env(odd, odd).run().await?;

    let call = &s.stub_calls()[0];
    assert_eq!((call.args_os()[0].as_os_str(), call.env_os(odd)), (odd, Some(odd)));
    Ok(())
}

#[harness::e2e]
async fn calls_made_one_after_another_keep_their_order(s: Scenario) -> Result {
    s.stub("step")?.on_any();

    sh(&s, "for i in 9 8 7 6 5 4 3 2 1; do step $i; done").run().await?;

    let evidence = s.finish().await?;
    let calls = evidence.stable()["fixtures"][0]["calls"].as_array().unwrap();
    let order: String = calls.iter().map(|call| &call["command"].as_str().unwrap()[5..]).collect();
    assert_eq!(order, "987654321");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn parallel_and_polled_calls_give_the_same_evidence_each_time(s: Scenario) -> Result {
    s.stub("make")?.on_any();
    s.stub("cc")?.unordered().on_any();
    s.stub("status")?.on_any().unlisted();

    let script = "make z; cc d; cc c & cc b & cc a & status $$; wait; make a";
    sh(&s, script).run().await?;

    assert_eq!(s.stub_calls().len(), 7);
    Ok(())
}

#[harness::e2e]
async fn long_input_is_counted_and_its_start_kept(s: Scenario) -> Result {
    s.stub("sink")?.on_any().read_stdin();

    s.command("sink").stdin(vec![b'x'; 3 << 20]).run().await?;

    assert_eq!(s.stub_calls()[0].stdin().len(), 1 << 20);
    let evidence = s.finish().await?;
    assert_eq!(evidence.full()["fixtures"][0]["calls"][0]["stdin"], json!("3145728 bytes"));
    e2e::assert_says(&evidence.stable()["fixtures"][0]["calls"][0]["stdin"], "[sha256:");
    Ok(())
}

#[harness::e2e]
async fn calls_are_named_events(s: Scenario) -> Result {
    s.stub("git")?.on_any();
    s.stub("gh")?.on_any();

    sh(&s, "git tag; gh release; git push").run().await?;

    s.assert_order("git.call#1", "gh.call")?;
    s.assert_order("git.call#2", "sh.exit")?;
    assert_eq!(s.assert_order("git.call#2", "gh.call").unwrap_err().verdict(), Verdict::Violated);
    Ok(())
}

/// Such a program can be gone before its start has been heard of.
#[harness::e2e]
async fn a_call_lies_between_the_start_and_the_exit_of_a_quick_caller(s: Scenario) -> Result {
    s.stub("git")?.on_any();
    for round in 1..=50 {
        s.command("git").name("caller").run().await?;

        s.assert_order(&format!("caller.start#{round}"), &format!("git.call#{round}"))?;
        s.assert_order(&format!("git.call#{round}"), &format!("caller.exit#{round}"))?;
    }
    Ok(())
}

#[harness::e2e]
async fn a_wait_for_calls_ends_with_them_or_says_what_it_saw(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on_any();
    let _subject = sh(&s, "git a; git b; read never").start().await?;

    assert_eq!(git.wait_for_calls(2).await?[1].args(), ["b"]);

    let impatient = s.within(Duration::from_millis(10)).stub("git")?;
    let error = impatient.wait_for_calls(3).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains("seen      2 calls"), "{error}");
    Ok(())
}

#[harness::e2e]
async fn calls_from_a_repeated_check_stay_out_of_the_stable_evidence(s: Scenario) -> Result {
    s.stub("status")?.on_any().exit(1).then().exit(1).then().exit(0);

    s.eventually("it is up", || async {
        Ok(sh(&s, "status a").output().await?.status().success())
    })
    .await?;
    sh(&s, "status b").run().await?;

    assert_eq!(s.stub_calls().len(), 4);
    let listed = json!([{ "command": "status b", "dir": "[dir]", "status": "exit 0" }]);
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["calls"], listed);
    Ok(())
}
