//! Which schedules are drawn, and which are refused.

use std::collections::BTreeSet;
use std::time::Duration;

use e2e::assert_says;
use harness::chaos::Chaos;
use harness::{ErrorKind, Process, Result, Scenario};

use crate::nodes::ms;

const MINUTE: Duration = Duration::from_secs(60);

/// Each with a host, a disk that it has written to, and the clock, which it has read.
async fn idle_nodes(s: &Scenario, names: &[&str]) -> Result<Vec<Process>> {
    let mut nodes = Vec::new();
    for name in names {
        let node = e2e::sh(s, "date > $1/file; echo up; exec cat").arg(name).name(name);
        let node = node.on_host(&s.host(name)?).on_disk(&s.disk(name)?).on_clock(&s.clock());
        nodes.push(node.ready(harness::Ready::line("up")).start().await?);
    }
    Ok(nodes)
}

async fn ready_cat(s: &Scenario) -> Result<Process> {
    let cat = e2e::sh(s, "echo up; exec cat").name("cat");
    Ok(cat.ready(harness::Ready::line("up")).start().await?)
}

fn with_most_kinds(chaos: Chaos) -> Chaos {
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

        let lines =
            lines_of(with_most_kinds(s.chaos(&nodes)).clock_jumps().clock_skews(), MINUTE).await?;

        insta::assert_snapshot!(lines.join("\n"), @"
        at 960ms for 1.4s: cut a
        at 2.35s for 1.98s: pause c
        at 5.34s for 2.1s: clock-skew -3600s b
        at 6.31s for 2.94s: kill d
        at 8.3s for 2.32s: partial-power-cut e
        at 9.63s for 1.16s: power-cut b
        at 11.44s for 2.03s: partition a | b, c, d, e
        at 14.8s: clock-jump 600s
        at 15.94s for 2.51s: own e
        at 19.33s for 1.98s: power-cut c
        at 19.92s for 1.81s: own d
        at 20.83s for 1.02s: duplicate 100% e
        at 22.78s for 1.74s: partial-power-cut c
        at 24.04s for 2.52s: power-cut d
        at 27.22s for 1.65s: kill a, b
        at 29.66s for 2.5s: pause a
        at 32.8s for 1.38s: partial-power-cut b, d
        at 33.19s for 1.28s: partition c, e | b, d
        at 35.85s for 1.28s: power-cut a, e
        at 38.62s: clock-jump 2s
        at 39.67s for 1.91s: cut d
        at 41.02s for 1.32s: partition b, d | a, c
        at 41.5s for 1.1s: pause b, e
        at 43.71s for 1.97s: kill c, e
        at 47.01s for 1.63s: partition a, b, c, d -> e
        at 48.6s for 2.6s: cut c
        at 52.53s for 1.17s: own a
        at 54.97s for 2.1s: clock-skew -200ms e
        at 55.75s for 2.55s: kill a
        ");
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn every_drawn_schedule_keeps_the_rules(s: Scenario) -> Result {
        let (all, mut rng) = (idle_nodes(&s, &["a", "b", "c", "d", "e"]).await?, s.rng());
        let mut fullest = 0;
        for _ in 0..150 {
            let nodes = &all[..2 + rng.below(4) as usize];
            let given = rng.chance(0.5).then(|| 1 + rng.below(nodes.len() as u64) as usize);
            let limit = given.unwrap_or(if nodes.len() == 5 { 2 } else { 1 });
            let new =
                || given.into_iter().fold(with_most_kinds(s.chaos(nodes)), Chaos::at_most_down);
            let time = *rng.pick(&[300, 2000, 30_000]) + rng.below(1000);

            let lines = lines_of(new(), ms(time)).await?;

            let faults = Vec::from_iter(lines.iter().map(|line| parts(line)));
            let mut kinds = BTreeSet::new();
            for &(at, end, verb, _) in &faults {
                assert!(0 < at && at < end && end < time, "{lines:#?}");
                let is_of_packets = |verb| ["delay", "loss", "duplicate", "cut"].contains(&verb);
                let in_force = faults.iter().filter(|other| (other.0..other.1).contains(&at));
                let downs = in_force.filter(|it| it.2 != "partition" && !is_of_packets(it.2));
                let down = Vec::from_iter(downs.flat_map(|other| other.3.split(", ")));
                assert!(down.len() <= limit, "{limit}: {lines:#?}");
                assert_eq!(BTreeSet::from_iter(&down).len(), down.len(), "{lines:#?}");
                fullest = fullest.max(down.len());
                kinds.insert(if is_of_packets(verb) { "packets" } else { verb });
            }
            assert_eq!(kinds.len(), 7, "{lines:#?}");
            let some = Vec::from_iter(lines.iter().map(|it| &**it).filter(|_| rng.chance(0.7)));
            assert_eq!(lines_of(new().replay(&some), ms(time)).await?, some);
        }
        assert!(fullest >= 3);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn no_node_has_a_second_fault_before_each_has_had_one(s: Scenario) -> Result {
        let nodes = idle_nodes(&s, &["a", "b", "c"]).await?;
        for _ in 0..20 {
            let lines = lines_of(s.chaos(&nodes).kills().pauses(), MINUTE).await?;

            for kind in ["kill", "pause"] {
                let faults = lines.iter().map(|line| parts(line)).filter(|it| it.2 == kind);
                let hit = Vec::from_iter(faults.map(|fault| fault.3));
                let is_whole = |deck: &[&str]| BTreeSet::from_iter(deck).len() == deck.len();
                assert!(hit.len() > 3 && hit.chunks(3).all(is_whole), "{lines:#?}");
            }
        }
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn partitions_take_every_shape(s: Scenario) -> Result {
        let nodes = idle_nodes(&s, &["a", "b", "c", "d", "e"]).await?;

        let lines = lines_of(s.chaos(&nodes).partitions(), 10 * MINUTE).await?;

        let mut shapes = BTreeSet::new();
        for (.., sides) in lines.iter().map(|line| parts(line)) {
            let sizes = sides.split(['|', '>']).map(|side| side.split(',').count());
            shapes.insert((sides.contains("->"), Vec::from_iter(sizes)));
        }
        let wanted =
            [(false, [1, 4]), (false, [2, 2]), (false, [2, 3]), (true, [1, 4]), (true, [4, 1])];
        assert_eq!(shapes, wanted.map(|(is_one_way, sides)| (is_one_way, sides.to_vec())).into());
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn the_pace_is_as_chosen(s: Scenario) -> Result {
        let node = ready_cat(&s).await?;
        for _ in 0..20 {
            let chaos = s.chaos([&node]).kills().lasting(ms(200)..=ms(200));

            let lines = lines_of(chaos.calm(ms(1050)..=ms(1050)), ms(4000)).await?;

            assert_eq!(lines, ["at 1.05s for 200ms: kill cat", "at 2.3s for 200ms: kill cat"]);
        }
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn what_cannot_work_is_refused_with_the_cure(s: Scenario) -> Result {
        let (host, disk) = (s.host("h")?, s.disk("data")?);
        let (plain, unready) = (ready_cat(&s).await?, s.command("cat").start().await?);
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
            (s.chaos([&unready]).kills(), "start every node with `.ready(..)`"),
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
            ("at 1s for 1s: clock-jump 1h", "a jump takes no time"),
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
