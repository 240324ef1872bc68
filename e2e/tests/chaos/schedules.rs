//! Which schedules are drawn, and which are refused.

use std::collections::BTreeSet;
use std::time::Duration;

use e2e::assert_says;
use harness::chaos::Chaos;
use harness::{ErrorKind, Process, Result, Scenario};

use crate::nodes::ms;

const MINUTE: Duration = Duration::from_secs(60);

/// Each with a host and a disk, which one cut then shows to be in use.
async fn idle_nodes(s: &Scenario, names: &[&str]) -> Result<Vec<Process>> {
    let mut nodes = Vec::new();
    for name in names {
        let node = e2e::sh(s, "echo > $1/file; echo up; exec cat").arg(name).name(name);
        let node = node.on_host(&s.host(name)?).on_disk(&s.disk(name)?);
        nodes.push(node.ready(harness::Ready::line("up")).start().await?);
    }
    Ok(nodes)
}

fn with_all_kinds(chaos: Chaos) -> Chaos {
    let chaos = chaos.partitions().packet_faults().pauses().kills().power_cuts();
    chaos.partial_power_cuts().fault("own", |_| async { Ok(()) }, |_| async { Ok(()) })
}

async fn lines_of(chaos: Chaos, time: Duration) -> Result<Vec<String>> {
    let lines = chaos.schedule(time)?;
    assert_eq!(chaos.finish().await.reasons(), ["never-run"]);
    Ok(lines)
}

async fn refusal(chaos: Chaos, time: Duration) -> String {
    let workload = async { panic!("the workload has begun") };
    let error = chaos.during(time, workload).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert_eq!(chaos.finish().await.reasons(), ["invalid"]);
    error.to_string()
}

/// The start, the end, the verb and the rest of a line.
fn parts(line: &str) -> (u64, u64, &str, &str) {
    let time = |text: &str| match text.strip_suffix("ms") {
        Some(number) => number.parse().unwrap(),
        None => (text.trim_end_matches('s').parse::<f64>().unwrap() * 1000.0).round() as u64,
    };
    let (when, what) = line.split_once(": ").unwrap();
    let (words, (verb, rest)) = (Vec::from_iter(when.split(' ')), what.split_once(' ').unwrap());
    (time(words[1]), time(words[1]) + words.get(3).map_or(0, |it| time(it)), verb, rest)
}

mod exact {
    use super::*;

    #[harness::e2e(isolated, seed = 1)]
    async fn a_seed_gives_the_same_schedule_in_every_release(s: Scenario) -> Result {
        let nodes = idle_nodes(&s, &["a", "b", "c", "d", "e"]).await?;

        let lines = lines_of(with_all_kinds(s.chaos(&nodes)), MINUTE).await?;

        insta::assert_snapshot!(lines.join("\n"), @"
        at 880ms for 1.02s: delay 100ms b
        at 2.47s for 1.05s: power-cut d
        at 2.93s for 2.88s: cut a
        at 6.89s for 2.51s: partial-power-cut b
        at 10.54s for 1.23s: partition b | a, c, d, e
        at 12.45s for 2.69s: pause d, e
        at 15.75s for 1.34s: own c
        at 15.92s for 2.67s: power-cut d
        at 19.68s for 2.81s: kill a
        at 22.11s for 1.58s: pause b
        at 24.57s for 2.17s: power-cut d, e
        at 28.15s for 1.99s: own c
        at 29.98s for 2.75s: kill e
        at 33.78s for 2.32s: pause b
        at 33.84s for 2.27s: kill a
        at 36.9s for 2.19s: partial-power-cut b, d
        at 40.47s for 1.28s: cut c
        at 41.14s for 2.59s: partition a -> b, c, d, e
        at 42.23s for 2.3s: partial-power-cut b
        at 43.5s for 2.31s: power-cut a
        at 46.44s for 1.44s: kill c, d
        at 46.73s for 2.58s: loss 50% b
        at 48.93s for 2.17s: partition e | a, b, c, d
        at 50.23s for 1.88s: power-cut a
        at 53.47s for 2.43s: partition a, b | c, d, e
        at 56.86s for 1.81s: partition e | a, b, c, d
        ");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn every_drawn_schedule_keeps_the_rules(s: Scenario) -> Result {
        let (all, mut rng) = (idle_nodes(&s, &["a", "b", "c", "d", "e"]).await?, s.rng());
        let (mut shapes, mut fullest) = (BTreeSet::new(), 0);
        for _ in 0..150 {
            let nodes = &all[..2 + rng.below(4) as usize];
            let given = rng.chance(0.5).then(|| 1 + rng.below(nodes.len() as u64) as usize);
            let limit = given.unwrap_or(if nodes.len() == 5 { 2 } else { 1 });
            let new =
                || given.into_iter().fold(with_all_kinds(s.chaos(nodes)), Chaos::at_most_down);
            let time = *rng.pick(&[300, 2000, 30_000]) + rng.below(1000);

            let lines = lines_of(new(), ms(time)).await?;

            let faults = Vec::from_iter(lines.iter().map(|line| parts(line)));
            let mut kinds = BTreeSet::new();
            for &(at, end, verb, rest) in &faults {
                assert!(0 < at && at < end && end < time, "{lines:#?}");
                let is_of_packets = |verb| ["delay", "loss", "duplicate", "cut"].contains(&verb);
                let in_force = faults.iter().filter(|other| (other.0..other.1).contains(&at));
                let downs = in_force.filter(|it| it.2 != "partition" && !is_of_packets(it.2));
                let down = Vec::from_iter(downs.flat_map(|other| other.3.split(", ")));
                assert!(down.len() <= limit, "{limit}: {lines:#?}");
                assert_eq!(BTreeSet::from_iter(&down).len(), down.len(), "{lines:#?}");
                fullest = fullest.max(down.len());
                kinds.insert(if is_of_packets(verb) { "packets" } else { verb });
                if verb == "partition" && nodes.len() == 5 {
                    let sides = rest.split(['|', '>']).map(|side| side.split(',').count());
                    shapes.insert((rest.contains("->"), Vec::from_iter(sides)));
                }
            }
            assert_eq!(kinds.len(), 7, "{lines:#?}");
            let some = Vec::from_iter(lines.iter().map(|it| &**it).filter(|_| rng.chance(0.7)));
            assert_eq!(lines_of(new().replay(&some), ms(time)).await?, some);
        }
        assert!(fullest >= 3);
        let wanted =
            [(false, [1, 4]), (false, [2, 2]), (false, [2, 3]), (true, [1, 4]), (true, [4, 1])];
        assert_eq!(shapes, wanted.map(|(is_one_way, sides)| (is_one_way, sides.to_vec())).into());
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn the_pace_is_as_chosen(s: Scenario) -> Result {
        let node = s.command("cat").start().await?;
        let chaos = s.chaos([&node]).kills().lasting(ms(200)..=ms(200)).calm(ms(1050)..=ms(1050));

        let lines = lines_of(chaos, ms(4000)).await?;

        assert_eq!(lines, ["at 1.05s for 200ms: kill cat", "at 2.3s for 200ms: kill cat"]);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn what_cannot_work_is_refused_with_the_cure(s: Scenario) -> Result {
        let (host, disk) = (s.host("h")?, s.disk("data")?);
        let plain = s.command("cat").start().await?;
        let housed = e2e::sh(&s, "echo > data/file; echo up; exec cat").on_host(&host);
        let housed = housed.on_disk(&disk).ready(harness::Ready::line("up"));
        let pair = [housed.clone().start().await?, housed.start().await?];
        let (one, nothing) = (|| s.chaos([&plain]), |_| async { Ok(()) });
        for (chaos, cure) in [
            (s.chaos([]).kills(), "it has no nodes"),
            (one(), "choose some"),
            (s.chaos([&plain, &plain]).kills(), "it has `cat` twice"),
            (one().partitions(), "start every node with `.on_host(&host)`"),
            (s.chaos(&pair).packet_faults(), "give each node a host of its own"),
            (one().power_cuts(), "power cuts need a disk, and `cat` is on none"),
            (s.chaos(&pair).power_cuts(), "takes down sh@h/1, sh@h/2, which share a disk"),
            (s.chaos(&pair[..1]).power_cuts(), "would kill `sh`, which is no node"),
            (one().clock_skews(), "start every node with `.on_clock(&clock)`"),
            (one().kills().at_most_down(0), "`at_most_down` is 0"),
            (one().kills().lasting(ms(2)..=ms(1)), "`lasting` has the empty range"),
            (one().kills().pauses().lasting(ms(900)..=ms(900)), "1s is too short"),
            (one().fault("kill", nothing, nothing), "a fault cannot be called \"kill\""),
            (one().fault("two words", nothing, nothing), "give it one word"),
        ] {
            assert_says(refusal(chaos, ms(1000)).await, cure);
        }
        assert_says(refusal(one().kills(), 600 * MINUTE).await, "and the test's timeout is");
        plain.stop().await?;
        assert_says(refusal(one().kills(), ms(1000)).await, "`cat` is not running");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_bad_line_is_refused_with_its_flaw(s: Scenario) -> Result {
        let nodes = idle_nodes(&s, &["a", "b", "c"]).await?;
        for (lines, flaw) in [
            ("kill a", "a line looks like `at 4s for 1.2s: kill b`"),
            ("at 1 for 1s: kill a", "`1` is no time"),
            ("at -1s for 1s: kill a", "`-1s` is no time"),
            ("at 1s: kill a", "it must last for some time"),
            ("at 1s for 1s: kill", "the name of a node is missing"),
            ("at 1s for 1s: kill x", "`x` is none of the nodes a, b, c"),
            ("at 1s for 1s: kill a, a", "it has `a` twice"),
            ("at 1s for 1s: kil a", "`kil` is none of the faults partition, delay"),
            ("at 1s for 1s: loss 0.5 a", "`0.5` is no share"),
            ("at 1s for 1s: delay 0s a", "`0s` changes nothing"),
            ("at 1s for 1s: partition a, b", "needs `|` or `->`"),
            ("at 1s for 1s: partition a | a, b", "the host of a is on both sides"),
            ("at 1s: clock-jump 1h", "clock jumps need a clock"),
            ("at 4s for 2s: kill a", "it ends after the 5s that `during` has"),
            ("at 1s for 1s: kill a, b", "2 nodes would be down at once"),
            ("at 1.5s for 1s: kill a\nat 1s for 1s: pause b", "`at_most_down` is 1"),
            ("at 1s for 2s: pause a\nat 2s for 1s: kill a", "overlap `at 1s for 2s: pause a`"),
        ] {
            assert_says(refusal(s.chaos(&nodes).replay(&[lines]), ms(5000)).await, flaw);
        }
        Ok(())
    }
}
