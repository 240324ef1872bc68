//! The executable itself: its name, its copies, its fallbacks, and its end.

use std::future::pending;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Stdio;

use e2e::{failure_of, inner};
use harness::{Ready, Result, Scenario, Signal};

use crate::{is_alive, sh};

#[cfg(target_os = "linux")]
const PASSED: &str = " 1 passed; 0 failed;";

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
    std::fs::rename(git.path().canonicalize()?, git.path().canonicalize()?.with_file_name("scm"))?;
    let scm = git.path().read_link().unwrap_or(git.path().into()).with_file_name("scm");
    assert_eq!(s.command(scm).output().await?.status().code(), Some(125));
    Ok(())
}

#[harness::e2e]
async fn a_stub_under_another_name_fails_the_test(s: Scenario) -> Result {
    let report = failure_of(&s, "relay::renamed").await?;

    assert!(report.contains("a copy of a fake was run as `scm`"), "{report}");
    Ok(())
}

/// Puts the test binary at `path`, from another process so that no thread here holds it open.
async fn place_suite(s: &Scenario, path: &Path) -> Result {
    std::fs::create_dir_all(path.parent().unwrap())?;
    sh(s, r#"ln "$0" "$1" || cp "$0" "$1""#).arg(std::env::current_exe()?).arg(path).run().await?;
    Ok(())
}

#[harness::e2e]
#[case::plain("bin/git")]
#[case::named_like_a_test_binary("bin/git-0123456789abcdef")]
async fn a_stub_whose_test_is_gone_never_runs_the_suite(s: Scenario, #[case] fake: &str) -> Result {
    let stale = s.dir().join("harness.AAAAAAAA").join(fake);
    place_suite(&s, &stale).await?;

    let output = s.command(stale).arg("--list").output().await?;

    assert_eq!((output.stdout(), output.status().code()), ("", Some(125)));
    assert!(
        output.stderr().contains("is a fake, and cannot reach its test"),
        "{}",
        output.stderr()
    );
    Ok(())
}

/// Checks how the stub was made, as `EXPECT` says, and that it works.
#[harness::e2e]
#[ignore = "another test runs it"]
async fn made(s: Scenario) -> Result {
    let (suite, expect) = (std::env::current_exe()?, std::env::var("EXPECT")?);
    let inode = suite.metadata()?.ino();
    if expect == "rebuilt" {
        let (script, new) =
            (s.write("new", "#!/bin/sh\necho rebuilt")?, suite.with_extension("new"));
        std::fs::copy(script, &new).and_then(|_| std::fs::rename(new, &suite))?;
    }
    let stubs = [s.stub("git")?, s.stub("gh")?];
    for stub in &stubs {
        stub.on_any().stdout("fake");
        let output = s.command("env").arg("-i").arg(stub.path()).run().await?;
        assert_eq!(output.stdout(), "fake");
        assert_eq!(stub.path().metadata()?.ino() == inode, expect == "annex");
        assert_eq!(stub.path().is_symlink(), expect == "annex");
    }
    Ok(std::fs::write(std::env::var("WHERE")?, stubs[0].path().canonicalize()?.to_str().unwrap())?)
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn a_test_binary_that_was_rebuilt_is_copied_from_memory(s: Scenario) -> Result {
    let suite = s.dir().join("stub-0123456789abcdef");
    s.command("cp").arg(std::env::current_exe()?).arg(&suite).run().await?;

    let runner = s.command(suite).args(["--ignored", "--exact", "relay::made"]);
    let output = runner.env("EXPECT", "rebuilt").env("WHERE", s.dir().join("where")).run().await?;

    assert!(output.stdout().contains(PASSED), "{}", output.stdout());
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn on_another_file_system_the_link_is_made_beside_the_test_binary(s: Scenario) -> Result {
    let suite = std::env::current_exe()?;
    assert_ne!(suite.metadata()?.dev(), Path::new("/dev/shm").metadata()?.dev());
    // A user who may not write beside the binary, or link it, gets a copy.
    let writable = [&suite, suite.parent().unwrap()]
        .map(|path| nix::unistd::access(path, nix::unistd::AccessFlags::W_OK))
        .iter()
        .all(|access| matches!(access, Ok(()) | Err(nix::Error::ETXTBSY)));
    let runner = inner(&s, "relay::made").env("TMPDIR", "/dev/shm");

    let runner = runner.env("EXPECT", if writable { "annex" } else { "copy" });
    let output = runner.env("WHERE", s.dir().join("where")).run().await?;

    assert!(output.stdout().contains(PASSED), "{}", output.stdout());
    let link = std::fs::read_to_string(s.dir().join("where"))?;
    assert!(!Path::new(&link).ancestors().nth(2).unwrap().exists(), "{link} was left behind");
    Ok(())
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
