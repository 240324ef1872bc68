//! Memory holds only what can still be asked for, and large tests stay right. The benchmark has the times.

use harness::{Result, Scenario, Signal};

use crate::sh;

#[harness::e2e]
async fn many_records_and_redactions_each_get_their_own_name(s: Scenario) -> Result {
    for number in 1..=10_000 {
        s.redact(format!("<{number}>"), &format!("id-{number}"));
        s.record("key", format!("<{number}>"));
    }
    let evidence = s.finish().await?;
    let records = &evidence.stable()["records"];
    assert_eq!([&records["key"], &records["key#10000"]], ["[id-1]", "[id-10000]"]);
    Ok(())
}

#[harness::e2e]
async fn many_different_lines_are_each_found_in_turn(s: Scenario) -> Result {
    let lines: String =
        (0..5000).map(|number| format!("job \x1b[1m{number}\x1b[0m done\n")).collect();
    let cat = s.command("cat").stdin(lines).start().await?;
    for number in 0..5000 {
        assert_eq!(
            cat.wait_for_line(&format!("job {number} ")).await?,
            format!("job {number} done")
        );
    }
    Ok(())
}

#[harness::e2e]
async fn exits_are_ordered_among_many_live_processes(s: Scenario) -> Result {
    let mut all = Vec::new();
    for number in 0..20 {
        all.push(
            s.command("cat")
                .name(&format!("cat-{number}"))
                .stop_signal(Signal::Kill)
                .start()
                .await?,
        );
    }
    all[3].stop().await?;
    s.mark("between");
    all[4].stop().await?;

    s.assert_order("cat-3.exit", "between")?;
    Ok(s.assert_order("between", "cat-4.exit")?)
}

mod trials {
    use super::*;

    #[harness::e2e(timeout = "5m")]
    #[case::input("input", 48)]
    #[case::finished_starts("start", 128)]
    #[case::failed_runs("run", 128)]
    async fn memory_does_not_grow_with(
        s: Scenario,
        #[case] what: &str,
        #[case] mebibytes: u64,
    ) -> Result {
        let flood = sh(&s, "head -c 10000000 /dev/zero; false");
        for _ in 0..if what == "input" { 200 } else { 60 } {
            match what {
                "input" => drop(s.command("true").stdin(vec![1; 1 << 20]).run().await?),
                "start" => assert!(!flood.clone().start().await?.wait().await?.status().success()),
                _ => drop(flood.clone().run().await.unwrap_err()),
            }
        }
        let peak = fixtures::peak_memory();
        assert!(peak < mebibytes << 20, "{peak} bytes");
        Ok(())
    }
}

#[harness::e2e(timeout = "5m")]
fn both_ends_of_a_long_test_can_be_ordered(s: Scenario) -> Result {
    s.mark("first");
    (0..110_000).for_each(|_| s.mark("tick"));
    s.mark("last");

    s.assert_order("first", "last")?;
    s.assert_order("tick#2", "tick#110000")?;
    let dropped = s.assert_order("tick#55000", "last").unwrap_err();
    assert_eq!(dropped.verdict(), harness::Verdict::Unproven);
    assert!(dropped.to_string().contains("not among the named events that are kept"), "{dropped}");
    Ok(())
}
