//! Faults on reads, which no filter stops.

use e2e::{assert_says, sh};
use harness::Verdict::Unproven;
use harness::effects::{Call, Errno};
use harness::{Ready, Result, Scenario};

use super::{calls, finding};

#[harness::e2e]
async fn each_way_to_read_fails_and_takes_nothing(
    s: Scenario,
    #[values("read", "pread", "readv", "sendfile", "splice", "copy to", "thread read")] call: &str,
) -> Result {
    s.write("data", "text")?;
    s.write("other", "")?;
    let effects = s.effects();
    effects.fail(Call::Read, "data", Errno::EIO);

    let script = format!("open other r; {call}; open data r; -{call}; show");
    let output = calls(&s, &script).observed_by(&effects).run().await?;

    assert_eq!(output.stderr(), format!("-{call}: Input/output error (os error 5)\n"));
    assert_eq!(output.stdout(), "text\n");
    Ok(())
}

#[harness::e2e]
#[case::its_first_thread("wait; -read; wait; show")]
#[case::a_thread_that_it_has("thread wait; -thread read; wait; show")]
async fn a_running_program_meets_it_in_a_file_that_is_open(
    s: Scenario,
    #[case] script: &str,
) -> Result {
    s.write("data", "text")?;
    let effects = s.effects();
    let program = calls(&s, &format!("open data r; print up; {script}")).ready(Ready::line("up"));
    let program = program.observed_by(&effects).start().await?;

    effects.fail(Call::Read, "data", Errno::EIO).always();
    program.write_stdin("\n").await?;
    effects.wait_for_faults().await?;
    effects.heal();
    program.write_stdin("\n").await?;

    let output = program.wait().await?;
    assert_says(output.stderr(), "read: Input/output error");
    assert_eq!(output.stdout(), "up\ntext\n");
    Ok(())
}

#[harness::e2e]
async fn a_servers_children_meet_it_again_and_again(s: Scenario) -> Result {
    s.write("data", "text\n")?;
    let effects = s.effects();
    let script = "while read line; do cp data copy && echo copied $line || echo failed $line; done";
    let server = sh(&s, script).observed_by(&effects).start().await?;
    let ask = async |line: &str, answer: &str| {
        server.write_stdin(format!("{line}\n")).await?;
        server.expect(format!("{answer} {line}")).await.map(drop)
    };

    for round in ["a", "b"] {
        ask(round, "copied").await?;
        effects.fail(Call::Read, "data", Errno::EIO).always();
        ask(round, "failed").await?;
        effects.heal();
    }
    Ok(())
}

#[harness::e2e]
async fn a_read_can_hang(s: Scenario) -> Result {
    s.write("data", "text")?;
    let effects = s.effects();
    effects.hang(Call::Read, "data");
    let script = "handle-usr1; open data r; show; wait";
    let program = calls(&s, script).observed_by(&effects).start().await?;
    effects.wait_for_faults().await?;

    program.pause().await?;
    program.resume().await?;
    program.settle().await?;
    assert_eq!(program.stdout(), "");
    effects.heal();

    program.wait_for_line("text").await?;
    program.signal(harness::Signal::Usr1).await?;
    program.wait_for_line("handled").await?;
    Ok(())
}

#[harness::e2e]
#[case::before_the_fault("map 4 r; print up; wait; -read")]
#[case::after_it("print up; wait; map 4 r; -read")]
async fn a_memory_map_is_a_blind_spot(s: Scenario, #[case] script: &str) -> Result {
    s.write("data", "text")?;
    let effects = s.effects();
    let program = calls(&s, &format!("open data r; {script}")).ready(Ready::line("up"));
    let program = program.observed_by(&effects).start().await?;

    effects.fail(Call::Read, "data", Errno::EIO);
    program.write_stdin("\n").await?;
    program.wait().await?;

    let said = finding(&effects, Unproven, "blind-spot").await;
    assert_says(said, "`read [dir]/data: EIO`: `calls` maps [dir]/data into its memory");
    Ok(())
}
