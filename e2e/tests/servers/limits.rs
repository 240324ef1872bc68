//! Limits on a command, and its peak memory.

use std::os::unix::process::ExitStatusExt;

use e2e::{assert_says, failure_of, sh};
use harness::{Command, Ready, Result, Scenario, Signal};

const MIB: u64 = 1 << 20;

fn calls(s: &Scenario, script: &str) -> Command {
    s.command(harness::bin!("calls")).args(script.split("; "))
}

#[harness::e2e]
async fn a_program_that_leaks_descriptors_runs_out(s: Scenario) -> Result {
    let thrifty = calls(&s, &["open /dev/null r"; 20].join("; "));
    thrifty.descriptor_limit(8).run().await?;

    let error = calls(&s, "hoard /dev/null").descriptor_limit(8).run().await.unwrap_err();

    assert_says(&error, "hoard /dev/null: Too many open files");
    assert_says(&error, "limits    8 descriptors");
    Ok(())
}

#[harness::e2e]
async fn a_huge_file_size_limit_stops_no_write(s: Scenario) -> Result {
    sh(&s, "echo a > file").file_size_limit(u64::MAX - 1).run().await?;
    Ok(())
}

#[harness::e2e]
async fn they_hold_for_children_and_restarts_and_cannot_be_raised(s: Scenario) -> Result {
    let script =
        "sh -c 'ulimit -n 65; ulimit -f unlimited; echo $(ulimit -n) $(ulimit -f)'; exec cat";
    let server = sh(&s, script).descriptor_limit(64).file_size_limit(0);
    let mut server = server.ready(Ready::line("64 0")).start().await?;

    server.restart(Signal::Kill).await?;

    assert_eq!(server.stdout(), "64 0\n");
    Ok(())
}

#[cfg(target_os = "linux")]
#[harness::e2e]
async fn root_loses_the_capability_to_raise_them(s: Scenario) -> Result {
    let status = s.command("cat").arg("/proc/self/status").descriptor_limit(64).run().await?;

    let permitted = status.stdout().lines().find_map(|line| line.strip_prefix("CapPrm:\t"));
    assert_eq!(u64::from_str_radix(permitted.unwrap(), 16)? & (1 << 24), 0);
    Ok(())
}

#[harness::e2e]
async fn a_limit_that_cannot_be_set_is_an_error(s: Scenario) {
    let error = s.command("true").descriptor_limit(1 << 40).run().await.unwrap_err();

    assert_says(error, "cannot run `true`: its limits cannot be set");
}

#[harness::e2e]
async fn a_file_ends_at_the_limit(s: Scenario) -> Result {
    calls(&s, "open fits wc; write x 100").file_size_limit(100).run().await?;
    let killed = calls(&s, "open log wc; write x 101").file_size_limit(100).output().await?;
    let deaf =
        sh(&s, "trap '' XFSZ; exec \"$1\" 'open log wa' 'write x 1'").arg(harness::bin!("calls"));
    let refused = deaf.file_size_limit(100).fails(1).await?;

    assert_eq!(killed.status().signal(), Some(libc::SIGXFSZ));
    assert_says(refused.stderr(), "File too large");
    assert_eq!(s.read("log")?, s.read("fits")?);
    Ok(())
}

#[harness::e2e]
async fn the_harness_itself_is_not_what_breaks(s: Scenario) -> Result {
    let text = "text\n".repeat(100_000);
    s.stub("tool")?.on(["print"]).stdout(text.clone());

    let command =
        s.command("tool").arg("print").stdin("input").descriptor_limit(6).file_size_limit(0);

    assert_eq!(command.run().await?.stdout(), text);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn outgrows_its_limit(s: Scenario) -> Result {
    let server = sh(&s, "echo profile $LLVM_PROFILE_FILE; echo too long > log").file_size_limit(4);
    server.start().await?.settle().await?;
    Ok(())
}

#[harness::e2e]
async fn a_death_at_the_limit_fails_the_test_and_names_it(s: Scenario) -> Result {
    s.env("LLVM_PROFILE_FILE", s.dir().join("%p.profraw"));
    let report = failure_of(&s, "limits::outgrows_its_limit").await?;

    assert_says(&report, "SIGXFSZ");
    assert_says(&report, "it wrote past its `file_size_limit`");
    assert_says(&report, "limits    4 bytes in a file");
    assert_says(&report, "profile /dev/null");
    Ok(())
}

#[harness::e2e]
async fn the_peak_of_a_finished_command_is_its_own(s: Scenario) -> Result {
    let _the_tests_own = std::hint::black_box(vec![1_u8; 64 << 20]);

    let large = calls(&s, "use-memory 40").run().await?.peak_memory();
    let child = sh(&s, "\"$1\" 'use-memory 40'; true").arg(harness::bin!("calls"));
    let child = child.run().await?.peak_memory();
    let small = s.command("true").run().await?.peak_memory();

    assert!([large, child].iter().all(|peak| (39..48).contains(&(peak / MIB))), "{large} {child}");
    assert!((1..16 * MIB).contains(&small), "{small}");
    Ok(())
}

#[harness::e2e]
async fn a_servers_peak_outlasts_its_memory(s: Scenario) -> Result {
    let server =
        calls(&s, "use-memory 40; print up; wait").ready(Ready::line("up")).start().await?;

    let usage = server.usage().await?;
    let at_the_end = server.stop().await?.peak_memory();

    assert!(usage.memory() < 16 * MIB || cfg!(target_os = "macos"), "{usage:?}");
    for peak in [usage.peak_memory(), at_the_end] {
        assert!((39..48).contains(&(peak / MIB)), "{peak}");
    }
    Ok(())
}
