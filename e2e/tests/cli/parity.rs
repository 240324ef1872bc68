//! What `std::process` offers.

use std::os::unix::process::CommandExt;

use e2e::{assert_says, sh};
use harness::{Command, ErrorKind, Result, Scenario, Signal};

#[harness::e2e]
async fn variables_are_set_cleared_and_passed_on(s: Scenario) -> Result {
    let env = s.command("env").env("EARLIER", "1").env_clear().envs([("A", "1"), ("B", "2")]);

    let output = env.env_remove("B").pass_env(["CARGO_PKG_NAME", "NO_SUCH_VARIABLE"]).run().await?;

    assert_eq!(output.stdout(), "A=1\nCARGO_PKG_NAME=e2e\n");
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
    theirs.args(["-c", r#"echo "$A,$HOME,$1"; ls cli/main.rs >&2; exit 4"#, "sh", "x\nuid: Some"]);
    theirs.env_clear().env("A", "1").env("PATH", std::env::var("PATH")?).current_dir("tests");

    let ours = Command::from(&theirs).output().await?;

    assert_eq!(std::process::Output::from(ours), theirs.output()?);
    Ok(())
}

#[harness::e2e]
async fn a_std_command_that_would_lose_something_is_refused(s: Scenario) -> Result {
    let [mut as_user, mut from_file] = ["id", "cat"].map(std::process::Command::new);
    as_user.uid(1);
    from_file.stdin(std::fs::File::open(s.write("input", "")?)?);

    for theirs in [as_user, from_file] {
        assert_eq!(Command::from(theirs).run().await.unwrap_err().kind(), ErrorKind::Refused);
    }
    Ok(())
}
