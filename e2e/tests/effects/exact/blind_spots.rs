//! What cannot be seen is `Unproven`, and named.

use e2e::assert_says;
use harness::Verdict::Unproven;
use harness::{Result, Scenario};

use super::{assert_reasons, calls, finding};

#[harness::e2e]
async fn io_uring_is_missing_so_that_programs_fall_back(s: Scenario) -> Result {
    let effects = s.effects();
    let output = calls(&s, "io_uring").observed_by(&effects).fails(1).await?;
    assert_says(output.stderr(), "Function not implemented");
    Ok(())
}

#[harness::e2e]
#[case::asynchronous_io("aio", "`calls` used the kernel's asynchronous I/O")]
#[cfg_attr(
    target_arch = "x86_64",
    case::foreign("-foreign", "`calls` made a system call of a foreign architecture")
)]
async fn a_call_that_hides_others(s: Scenario, #[case] script: &str, #[case] said: &str) -> Result {
    let (effects, command) = (s.effects(), calls(&s, &format!("mkdir data; {script}")));

    let crashes = s.crash_test("data", command.observed_by(&effects)).check(async |_| Ok(())).await;

    assert_says(finding(&effects, Unproven, "blind-spot").await, said);
    assert_says(assert_reasons(&crashes, Unproven, &["blind-spot"]), said);
    Ok(())
}

#[harness::e2e]
async fn a_process_that_is_not_dumpable_is_seen_or_named(s: Scenario) -> Result {
    let effects = s.effects();
    effects.deny_writes("file");

    calls(&s, "hide; -open file wc").observed_by(&effects).run().await?;

    // Only root with CAP_SYS_PTRACE can still look.
    if s.dir().join("file").exists() {
        assert_says(finding(&effects, Unproven, "blind-spot").await, "`calls` is not dumpable");
    } else {
        assert!(nix::unistd::geteuid().is_root());
        finding(&effects, harness::Verdict::Violated, "forbidden-write").await;
    }
    Ok(())
}

#[harness::e2e]
#[case::open_for_reading("open file r", true)]
#[case::mapped_for_writing("open file rw; map 3 w", false)]
async fn a_rule_that_comes_too_late(
    s: Scenario,
    #[case] script: &str,
    #[case] reads: bool,
) -> Result {
    s.write("file", "old")?;
    let effects = s.effects();
    let program =
        calls(&s, &format!("{script}; print up; wait")).observed_by(&effects).start().await?;
    program.expect("up").await?;

    effects.deny_reads("other").deny_writes("other");
    if reads {
        effects.deny_reads("file")
    } else {
        effects.deny_writes("file")
    };

    let report = finding(&effects, Unproven, "blind-spot").await;
    assert_says(report, "`calls` had [dir]/file open or mapped before the rule");
    Ok(())
}

mod trials {
    use super::*;

    #[harness::e2e]
    async fn a_full_journal_keeps_its_beginning_and_its_rules(s: Scenario) -> Result {
        let effects = s.effects();
        effects.deny_writes("last");

        calls(&s, "mkdir first; probe 18000; -mkdir last").observed_by(&effects).run().await?;

        assert_eq!(effects.summary(), ["create [dir]/first", "forbidden create [dir]/last"]);
        let mut reasons =
            Vec::from_iter(effects.finish().await.reasons().into_iter().map(String::from));
        reasons.sort();
        assert_eq!(reasons, ["forbidden-write", "journal-full"]);
        Ok(())
    }
}
