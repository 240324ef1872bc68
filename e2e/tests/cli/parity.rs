//! What `std::process` offers.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use e2e::{assert_says, sh};
use harness::{Command, ErrorKind, Result, Scenario, Signal};

#[harness::e2e]
async fn variables_are_set_cleared_and_passed_on(s: Scenario) -> Result {
    let env = s.command("env").env("EARLIER", "1").env_clear().envs([("A", "1"), ("B", "2")]);

    let output = env.env_remove("B").pass_env(["CARGO_PKG_NAME", "NO_SUCH_VARIABLE"]).run().await?;

    let mut lines = output.stdout().lines();
    assert_eq!(lines.next(), Some("A=1"));
    assert!(lines.any(|line| line == "CARGO_PKG_NAME=e2e"));
    for name in ["EARLIER", "B", "NO_SUCH_VARIABLE", "PATH", "TZ"] {
        assert!(!output.stdout().contains(&format!("\n{name}=")), "{name}");
    }
    Ok(())
}

#[harness::e2e]
async fn stdin_is_the_file_itself_and_each_start_reads_it_anew(s: Scenario) -> Result {
    s.write("input", "first\n")?;
    let mut reader = sh(&s, "test -f /dev/stdin && cat").stdin_file("input").start().await?;
    assert_eq!(reader.wait().await?.stdout(), "first\n");

    s.write("input", "second\n")?;
    reader.restart(Signal::Term).await?;

    assert_eq!(reader.wait().await?.stdout(), "second\n");
    for (path, why) in
        [("missing", "as its stdin: No such file"), (".", "as its stdin: is a directory")]
    {
        assert_says(s.command("cat").stdin_file(path).run().await.unwrap_err(), why);
    }
    Ok(())
}

#[harness::e2e]
async fn merged_streams_keep_their_order(s: Scenario) -> Result {
    let script = "for i in 1 2 3 4 5; do printf o$i; printf e$i >&2; done";

    let output = sh(&s, script).merge_stderr().run().await?;

    assert_eq!((output.stdout(), output.stderr()), ("o1e1o2e2o3e3o4e4o5e5", ""));
    Ok(())
}

#[harness::e2e]
async fn a_std_command_gives_the_same_output_through_the_harness(_s: Scenario) -> Result {
    let mut theirs = std::process::Command::new("/bin/sh");
    theirs.args(["-c", r#"echo "$A,$TZ,$1"; ls cli/main.rs >&2; exit 4"#, "sh", "x\nuid: Some"]);
    theirs.env_clear().env("A", "1").env("PATH", std::env::var("PATH")?).current_dir("tests");

    let ours = Command::from(&theirs).output().await?;

    assert_eq!(std::process::Output::from(ours), theirs.output()?);
    Ok(())
}

#[harness::e2e]
async fn a_std_command_that_would_lose_something_is_refused(s: Scenario) -> Result {
    let mut all = ["cat"; 6].map(std::process::Command::new);
    all[0].uid(1);
    all[1].stdin(std::fs::File::open(s.write("input", "")?)?);
    all[2].arg0("dog");
    all[3].stdout(Stdio::null());
    all[4].stdin(Stdio::inherit());
    // SAFETY: the closure does nothing.
    unsafe { all[5].pre_exec(|| Ok(())) };

    for theirs in all {
        assert_eq!(Command::from(theirs).run().await.unwrap_err().kind(), ErrorKind::Refused);
    }
    Ok(())
}

#[harness::e2e]
async fn a_std_command_with_no_input_gets_none(_s: Scenario) -> Result {
    let mut theirs = std::process::Command::new("cat");
    theirs.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);

    let cat =
        Command::from(theirs.env_remove("TZ").env("PATH", std::env::var("PATH")?)).start().await?;

    assert!(cat.wait().await?.status().success());
    Ok(())
}
