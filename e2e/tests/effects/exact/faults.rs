//! Disk faults.

use e2e::{assert_says, sh};
use harness::Verdict::Unproven;
use harness::effects::{Call, Errno};
use harness::{Result, Scenario};

use super::{calls, finding};

#[harness::e2e]
#[case::open("open", "EACCES", "open d/f wc: Permission denied")]
#[case::write("write", "ENOSPC", "write x 3: No space left on device")]
#[case::sync("sync", "EIO", "fsync: Input/output error")]
#[case::rename("rename", "EXDEV", "rename d/f g: Invalid cross-device link")]
async fn the_chosen_call_fails_and_does_nothing(
    s: Scenario,
    #[case] call: &str,
    #[case] errno: &str,
    #[case] said: &str,
) -> Result {
    s.write("d/other", "")?;
    let effects = s.effects();
    effects.fail(call, "d", errno);

    let script = "open elsewhere wc; write x 1; fsync; open d/f wc; write x 3; fsync; rename d/f g";
    let output = calls(&s, script).observed_by(&effects).fails(1).await?;

    assert_says(output.stderr(), said);
    assert_eq!(effects.journal().last().and_then(|it| it.error()).as_deref(), Some(errno));
    let left = match call {
        "open" => None,
        "write" => Some(""),
        _ => Some("xxx"),
    };
    assert_eq!(s.read("d/f").ok().as_deref(), left);
    Ok(())
}

#[harness::e2e]
#[case::a_folder(Call::Create, "mkdir d/new")]
#[case::a_file(Call::Create, "open d/new wc")]
#[case::a_hard_link(Call::Create, "link d/old d/new")]
#[case::a_symbolic_link(Call::Create, "symlink old d/new")]
#[case::a_socket(Call::Create, "bind d/new")]
#[case::a_removal(Call::Remove, "unlink d/old")]
#[case::a_whole_file_system(Call::Sync, "syncfs .")]
async fn names_and_file_systems_fail_too(
    s: Scenario,
    #[case] call: Call,
    #[case] last: &str,
) -> Result {
    s.write("d/old", "")?;
    let effects = s.effects();
    effects.fail(call, "d", Errno::ENOSPC);

    let spared = "mkdir other; -mkdir d; open d/old wc; -unlink d/missing; syncfs /proc";
    let output = calls(&s, &format!("{spared}; {last}")).observed_by(&effects).fails(1).await?;

    assert_says(output.stderr(), &format!("{last}: No space left on device"));
    assert!(s.dir().join("d/old").exists() && !s.dir().join("d/new").exists());
    Ok(())
}

#[harness::e2e]
async fn the_names_may_be_in_variables(s: Scenario) -> Result {
    let (effects, call, errno) = (s.effects(), String::from("open"), String::from("ELOOP"));
    effects.fail(&call, "a", &errno);
    effects.fail(call, "b", errno);

    let output = calls(&s, "-open a wc; -open b wc").observed_by(&effects).run().await?;

    assert_eq!(output.stderr().matches("Too many levels").count(), 2);
    Ok(())
}

#[harness::e2e(snapshot = "../../../../snapshots")]
async fn it_applies_to_the_chosen_calls(s: Scenario) -> Result {
    let effects = s.effects();
    effects.fail("write", "once", "EIO");
    effects.fail("write", "twice", "EIO").after(1).times(2);
    effects.fail("write", "always", "EDQUOT").after(2).always();

    for (name, expected) in [("once", "bcd"), ("twice", "ad"), ("always", "ab")] {
        let script = format!("open {name} wc; -write a 1; -write b 1; -write c 1; -write d 1");
        calls(&s, &script).observed_by(&effects).run().await?;
        assert_eq!(s.read(name)?, expected);
    }
    Ok(())
}

#[harness::e2e]
#[case::one_that_ignores_the_count("write-once ab 5", "aba")]
#[case::one_that_writes_the_rest("write ab 5", "ababababab")]
#[case::at_an_offset("pwrite 0 ab 5", "ababababab")]
#[case::from_several_buffers("writev abcd efgh", "abc")]
#[case::appended_by_a_flag("write x 2; append-synced abcd efgh", "xxabc")]
#[case::appended_from_a_small_buffer("write x 2; append-synced ab cdef", "xxab")]
#[case::only_one_that_is_long_enough("write-once x 3; write-once y 4", "xxxyyy")]
async fn a_short_write_writes_only_so_much(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &str,
) -> Result {
    let effects = s.effects();
    effects.write_short("file", 3);

    calls(&s, &format!("open file wc; {script}")).observed_by(&effects).run().await?;

    assert_eq!(s.read("file")?, expected);
    Ok(())
}

#[harness::e2e]
async fn a_copy_that_never_calls_write_meets_it_too(s: Scenario) -> Result {
    s.write("from", "text")?;
    let effects = s.effects();
    effects.fail("write", "to", "ENOSPC");

    let output = s.command("cp").args(["from", "to"]).observed_by(&effects).fails(1).await?;

    assert_says(output.stderr(), "No space left on device");
    Ok(())
}

#[harness::e2e]
async fn a_running_servers_disk_fills_up_and_is_freed(s: Scenario) -> Result {
    let effects = s.effects();
    let script = "exec 3> log; while read line; do echo $line >&3 && echo saved $line || echo refused $line; done";
    let server = sh(&s, script).observed_by(&effects).start().await?;
    let ask = async |line: &str, answer: &str| {
        server.write_stdin(format!("{line}\n")).await?;
        server.expect(format!("{answer} {line}")).await.map(drop)
    };

    ask("a", "saved").await?;
    effects.fail("write", "log", "ENOSPC").after(1).always();
    ask("b", "saved").await?;
    ask("c", "refused").await?;
    ask("d", "refused").await?;
    effects.heal();
    ask("e", "saved").await?;

    assert_eq!(s.read("log")?, "a\nb\ne\n");
    Ok(())
}

#[harness::e2e]
async fn one_that_never_fires_is_unproven(s: Scenario) -> Result {
    let effects = s.effects();
    effects.fail("sync", "file", "EIO");

    sh(&s, "echo > file").observed_by(&effects).run().await?;

    assert_says(
        finding(&effects, Unproven, "unfired-fault").await,
        "`sync [dir]/file: EIO` never fired",
    );
    Ok(())
}

#[harness::e2e]
async fn one_that_fires_too_seldom_is_unproven(s: Scenario) -> Result {
    let effects = s.effects();
    effects.fail("write", "file", "EIO").times(3);

    calls(&s, "open file wc; -write a 1").observed_by(&effects).run().await?;

    let said = finding(&effects, Unproven, "unfired-fault").await;
    assert_says(&said, "fired 1 of 3 times");
    assert_says(&said, "`always()`");
    Ok(())
}

#[harness::e2e]
#[case("fsync", "EIO", "open, write, sync and rename")]
#[case("sync", "EOI", "`EOI` is no name of an errno")]
async fn a_misspelt_one_is_unproven(
    s: Scenario,
    #[case] call: &str,
    #[case] errno: &str,
    #[case] said: &str,
) -> Result {
    let effects = s.effects();
    effects.fail(call, "file", errno).always();

    s.command("true").observed_by(&effects).run().await?;

    assert_says(finding(&effects, Unproven, "invalid").await, said);
    Ok(())
}
