//! The executable itself: its name, its copies, and its end.

use std::future::pending;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;

use e2e::{failure_of, inner};
use harness::{Ready, Result, Scenario, Signal, Verdict};

use crate::{is_alive, sh};

#[harness::e2e]
async fn the_process_has_the_stubs_name(s: Scenario) -> Result {
    s.stub("my tööl")?.on_any().stdout("ready\n").handle(|_| pending());
    let tool = s.command("my tööl").ready(Ready::line("ready")).start().await?;

    assert_eq!(e2e::process(tool.pid()).unwrap().1, "my tööl");
    assert_eq!(s.stub_calls()[0].pid(), tool.pid());
    Ok(())
}

#[harness::e2e]
async fn one_write_asked_for_is_one_write_made(s: Scenario) -> Result {
    s.stub("tool")?.on_any().stdout("a\nb").handle(|stub| async move {
        stub.write_stdout("c").await?;
        Ok(stub.write_stdout("d\ne\n").await?)
    });
    let (ours, theirs) = UnixDatagram::pair()?;

    std::process::Command::new("tool").stdout(std::os::fd::OwnedFd::from(theirs)).status()?;

    for write in ["a\nb", "c", "d\ne\n"] {
        let mut datagram = [0; 16];
        let length = ours.recv(&mut datagram)?;
        assert_eq!(&datagram[..length], write.as_bytes());
    }
    Ok(())
}

#[harness::e2e]
async fn streams_that_do_not_block_lose_nothing(s: Scenario) -> Result {
    s.stub("tool")?.on_any().read_stdin().stdout(vec![b'x'; 2 << 20]);
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    theirs.set_nonblocking(true)?;
    let theirs = std::os::fd::OwnedFd::from(theirs);
    let mut tool =
        std::process::Command::new("tool").stdin(theirs.try_clone()?).stdout(theirs).spawn()?;

    s.stub("tool")?.wait_for_calls(1).await?;
    std::io::Write::write_all(&mut ours, b"late")?;
    ours.shutdown(std::net::Shutdown::Write)?;

    assert_eq!(std::io::read_to_string(ours)?.len(), 2 << 20);
    assert!(tool.wait()?.success());
    assert_eq!(s.stub_calls()[0].stdin(), b"late");
    Ok(())
}

#[harness::e2e]
async fn a_copy_or_link_within_the_scratch_folder_is_still_the_stub(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on_any().stdout("fake ").times(2);

    let script = r#"{ ln "$0" git || cp "$0" git; } && ./git && ln -s "$0" scm && ./scm"#;

    assert_eq!(sh(&s, script).arg(git.path().canonicalize()?).run().await?.stdout(), "fake fake ");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn renamed(s: Scenario) -> Result {
    let git = s.stub("git")?;
    let scm = git.path().with_file_name("scm");
    std::fs::rename(git.path(), &scm)?;
    assert_eq!(s.command(scm).output().await?.status().code(), Some(125));
    Ok(())
}

#[harness::e2e]
async fn a_stub_under_another_name_fails_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "relay::renamed").await?;

    assert!(report.contains("a copy of a fake was run as `scm`"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_change_to_a_stub_changes_no_other_file(s: Scenario) -> Result {
    let (git, gh) = (s.stub("git")?, s.stub("gh")?);
    gh.on_any().stdout("fake");
    let suite = std::env::current_exe()?;
    let mode = suite.metadata()?.permissions().mode();

    sh(&s, r#"echo spoilt > "$0" && chmod 400 "$0""#).arg(git.path()).run().await?;

    assert_eq!(suite.metadata()?.permissions().mode(), mode);
    assert_eq!(s.command("gh").run().await?.stdout(), "fake");
    let report = git.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["bypassed"]));
    Ok(())
}

#[harness::e2e]
#[case::overwritten(r#"cat "$1" > "$0""#)]
#[case::replaced(r#"cp "$1" new && mv new "$0""#)]
#[case::linked(r#"ln -sf "$1" "$0""#)]
#[case::emptied(r#": > "$0""#)]
async fn a_fake_that_is_replaced_may_have_missed_calls(
    s: Scenario,
    #[case] script: &str,
) -> Result {
    let (git, worker) = (s.stub("git")?, s.worker());
    let real = s.write("real", "#!/bin/sh\n")?;

    for fake in [git.path().to_owned(), worker.path()] {
        sh(&s, script).arg(fake).arg(&real).run().await?;
    }

    for report in [git.finish().await, worker.finish().await] {
        assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["bypassed"]));
    }
    Ok(())
}

#[harness::e2e]
async fn a_stub_that_is_made_executable_again_is_still_the_stub(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on_any().stdout("fake");

    let output = sh(&s, r#"chmod 700 "$0" && git"#).arg(git.path()).run().await?;

    assert_eq!((output.stdout(), git.finish().await.verdict()), ("fake", Verdict::Held));
    Ok(())
}

#[harness::e2e]
#[case::by_its_mode(r#"chmod -x "$0"; touch real; chmod 755 "$0""#)]
#[case::by_a_move(r#"mv "$0" "$0.off"; touch real; mv "$0.off" "$0""#)]
async fn a_stub_that_is_disabled_for_a_while_may_have_missed_calls(
    s: Scenario,
    #[case] script: &str,
) -> Result {
    let (touch, made_up) = (s.stub("touch")?, s.stub("made-up-tool")?);

    sh(&s, script).arg(touch.path()).run().await?;
    sh(&s, r#"chmod 755 "$0""#).arg(made_up.path()).run().await?;

    assert!(s.dir().join("real").exists());
    let report = touch.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["bypassed"]));
    e2e::assert_says(report, "was moved or had its mode set");
    Ok(made_up.finish().await.held()?)
}

#[harness::e2e]
#[case::short(1)]
#[case::long(1 << 20)]
async fn a_stub_whose_stdout_is_lost_does_not_succeed(s: Scenario, #[case] size: usize) -> Result {
    s.stub("tool")?.on_any().stdout("x".repeat(size));
    let unread = |trap: &str| -> Result<_> {
        let (script, (reader, pipe)) = (format!("{trap} exec tool"), std::io::pipe()?);
        drop(reader);
        Ok(std::process::Command::new("sh").args(["-c", &script]).stdout(pipe).output()?)
    };

    let closed = sh(&s, "tool >&-").fails(1).await?;

    assert!(closed.stderr().starts_with("tool: write error: "), "{closed:?}");
    assert_eq!(unread("")?.status.signal(), Some(13));
    assert_eq!(unread("trap '' PIPE;")?.status.code(), Some(1));
    if cfg!(target_os = "linux") {
        e2e::assert_says(sh(&s, "tool >/dev/full").fails(1).await?.stderr(), "No space left");
    }
    Ok(())
}

#[harness::e2e]
async fn a_copy_outside_the_scratch_folder_finds_its_test_by_the_path(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on(["--list"]).stdout("fake").times(1);
    let copy = e2e::temp_folder(&s)?.join("git");
    s.command("cp").arg(git.path()).arg(&copy).run().await?;

    let served = s.command(&copy).arg("--list").run().await?;
    let lost = s.command("env").arg("-i").arg(&copy).arg("--list").fails(125).await?;

    assert_eq!((served.stdout(), lost.stdout()), ("fake", ""));
    assert!(lost.stderr().contains("`git` is a fake, and cannot reach its test"), "{lost:?}");
    Ok(())
}

#[harness::e2e]
async fn a_stub_runs_at_once_while_other_threads_fork(s: Scenario) -> Result {
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let make_and_run = |number| -> Result {
        let stub = s.stub(&format!("tool-{number}"))?;
        stub.on_any();
        match std::process::Command::new(stub.path()).status()? {
            status if status.success() => Ok(()),
            status => Err(status.to_string().into()),
        }
    };

    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| {
                while !is_done.load(SeqCst) {
                    std::process::Command::new("true").status().unwrap();
                }
            });
        }
        let ran = (0..50).try_for_each(make_and_run);
        is_done.store(true, SeqCst);
        ran
    })
}

/// Offers a stub to the test that runs it, which is not its own.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn lent(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on_any().optional().stdout("fake");
    let folder = std::path::PathBuf::from(std::env::var("WHERE")?);
    std::fs::write(folder.join("stub.json"), harness::json!(git.path()).to_string())?;
    s.wait_for_json(folder.join("done.json")).await?;
    Ok(())
}

#[harness::e2e]
async fn a_process_that_the_test_does_not_own_is_not_served(s: Scenario) -> Result {
    let lender = inner(&s, "relay::lent").env("WHERE", s.dir()).start().await?;
    let path = s.wait_for_json("stub.json").await?;

    let output = s.command(path.as_str().unwrap()).output().await?;
    s.write("done.json", "true")?;

    assert_eq!((output.stdout(), output.status().code()), ("", Some(125)));
    let report = lender.wait().await?;
    assert_eq!(report.code(), Some(101));
    assert!(report.stdout().contains("the fake `git` was run by process"), "{}", report.stdout());
    Ok(())
}

/// Leaves a stub blocked on its streams, and deaf to the warden's polite signal.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn blocked(s: Scenario) -> Result {
    s.stub("tool")?.on_any().handle(|stub| async move {
        stub.catch(Signal::Term).await?;
        let flood = stub.write_stdout(vec![b'x'; 1 << 20]);
        tokio::try_join!(stub.read_stdin(), flood)?;
        Ok(())
    });
    // The pipes' other ends belong to a shell that outlives this process.
    let script = r#"trap '' TERM; mkfifo "$0" "$0.in"; exec 3<>"$0" 4<>"$0.in"; tool <&4 >&3; echo $? >"$1""#;
    let (fifo, status) = (s.dir().join("fifo"), std::env::var("WHERE")?);
    let mut shell = std::process::Command::new("sh");
    let _shell = shell.args(["-c", script]).arg(&fifo).arg(status).stdin(Stdio::null()).spawn()?;
    let call = s.stub("tool")?.wait_for_calls(1).await?.remove(0);
    std::io::Read::read_exact(&mut std::fs::File::open(fifo)?, &mut [0])?;
    assert!(is_alive(call.pid()));
    std::process::exit(0)
}

#[harness::e2e]
async fn the_end_of_the_test_ends_a_stub_that_is_blocked(s: Scenario) -> Result {
    let runner = inner(&s, "relay::blocked").env("WHERE", s.dir().join("status"));

    runner.env("HARNESS_TIME_SCALE", "20").fails(101).await?;

    assert_eq!(std::fs::read_to_string(s.dir().join("status"))?, "125\n");
    Ok(())
}
