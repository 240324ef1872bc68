//! What a rule's path means, and how far the exceptions to the rules go.

use e2e::{assert_says, sh};
use harness::Verdict::{Unproven, Violated};
use harness::{Result, Scenario};

use super::{calls, finding};

#[harness::e2e]
async fn a_tilde_is_the_tests_home(s: Scenario) -> Result {
    let effects = s.effects();
    effects.deny_reads("~/.ssh").writes_only(["~/.cache"]);

    sh(&s, "mkdir -p ~/.cache/a; cat ~/.ssh/id; true").observed_by(&effects).run().await?;

    let said = finding(&effects, Violated, "forbidden-read").await;
    assert_says(said, "rule      deny_reads [home]/.ssh");
    Ok(())
}

#[harness::e2e]
#[case("keys/*.pem", "globs are not expanded")]
#[case("**/.env", "globs are not expanded")]
#[case("{a,b}/id", "globs are not expanded")]
#[case("$HOME/.ssh", "`$HOME` is not expanded")]
#[case("~ann/.ssh", "`~ann` is not expanded")]
async fn a_path_that_needs_a_shell_is_refused(
    s: Scenario,
    #[case] path: &str,
    #[case] said: &str,
) -> Result {
    let effects = s.effects();
    effects.deny_reads(path);

    s.command("true").observed_by(&effects).run().await?;

    assert_says(finding(&effects, Unproven, "invalid").await, said);
    Ok(())
}

#[harness::e2e]
async fn a_file_may_have_such_a_name(s: Scenario) -> Result {
    s.write("a*/b", "")?;
    let effects = s.effects();
    effects.writes_only(["a*/c", "./$d", "./~e"]);

    calls(&s, "mkdir a*/c; mkdir $d; mkdir ~e").observed_by(&effects).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_process_may_write_only_to_its_own_files_in_proc(s: Scenario) -> Result {
    let (other, effects) = (s.command("cat").start().await?, s.effects());
    effects.writes_only(["work"]);
    let file = format!("/proc/{}/oom_score_adj", other.pid());
    let before = std::fs::read_to_string(&file)?;

    let own = "thread open /proc/self/oom_score_adj w; write 1000 1; open /proc/thread-self/comm w";
    calls(&s, &format!("{own}; -open {file} w")).observed_by(&effects).run().await?;
    sh(&s, "echo 1000 > /proc/$$/oom_score_adj").observed_by(&effects).run().await?;

    assert_eq!(effects.summary(), ["forbidden write /proc/[pid]/oom_score_adj"]);
    assert_eq!(std::fs::read_to_string(&file)?, before);
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

#[harness::e2e]
#[case::a_fifo("mkfifo top")]
#[case::a_link("ln -s elsewhere top")]
async fn only_folders_may_be_made_above_an_allowed_path(
    s: Scenario,
    #[case] script: &str,
) -> Result {
    let effects = s.effects();
    effects.writes_only(["top/out"]);

    sh(&s, &format!("{script}; mkdir -p top/out")).observed_by(&effects).run().await?;

    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

/// There is nothing to move, so the call would do no harm if it went ahead.
#[harness::e2e]
async fn a_device_may_be_used_but_not_replaced(s: Scenario) -> Result {
    let effects = s.effects();
    effects.writes_only(["work"]);

    let script = "open /dev/null w; write x 1; -rename work/missing /dev/null";
    calls(&s, script).observed_by(&effects).run().await?;

    assert_eq!(effects.summary(), ["forbidden rename [dir]/work/missing -> /dev/null"]);
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}
