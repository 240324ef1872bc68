//! What is kept of the calls.

use std::collections::HashSet;

use harness::{Result, Scenario, json};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{Fake, Kind};

#[harness::e2e]
async fn calls_are_listed_in_order(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;

    for word in ["b", "c", "a"] {
        fake.on(word);
        fake.call(word).await?;
    }

    assert_eq!(fake.history(), 3);
    assert_eq!(fake.listed(&s.finish().await?), ["b", "c", "a"]);
    Ok(())
}

#[harness::e2e]
async fn an_unordered_fake_sorts_its_calls(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.unordered();
    fake.on_any();

    for word in ["b", "c", "a"] {
        fake.call(word).await?;
    }

    assert_eq!(fake.listed(&s.finish().await?), ["a", "b", "c"]);
    Ok(())
}

#[harness::e2e]
async fn an_unlisted_rule_serves_and_leaves_no_line(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("beat").answer("alive").unlisted();
    fake.on("work");

    assert_eq!(fake.calls_of("beat", 2).await?, ["alive", "alive"]);
    fake.call("work").await?;

    assert_eq!(fake.history(), 3);
    assert_eq!(fake.listed(&s.finish().await?), ["work"]);
    Ok(())
}

#[harness::e2e]
async fn the_evidence_does_not_count_polls(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    fake.on("state").answer("down").then().answer("down").then().answer("up");

    let is_up = || async {
        let state = fake.call("state").await?;
        s.record("state", &state);
        Ok(state == "up")
    };
    s.eventually("it is up", is_up).await?;

    let evidence = s.finish().await?;
    // A service cannot tell who is calling, so it gives requests that are alike one line.
    assert_eq!(fake.listed(&evidence).len(), usize::from(kind == Kind::Service));
    assert_eq!(evidence.stable()["records"], json!({ "state": "up" }));
    Ok(())
}

#[harness::e2e]
async fn different_contents_never_read_alike(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let (fake, mut rng) = (Fake::new(&s, kind).await?, StdRng::seed_from_u64(1));
    let pieces: [&[u8]; 8] = [
        b"\xff",
        b"\xfe",
        br"\xff",
        br"\",
        "\u{fffd}".as_bytes(),
        b"\x1b",
        br"\u{1b}",
        b"[binary]",
    ];
    let mut all = HashSet::<Vec<u8>>::from_iter(pieces.map(Vec::from));
    while all.len() < 30 {
        let count = rng.random_range(2..4);
        all.insert(Vec::from_iter((0..count).map(|_| *pieces.choose(&mut rng).unwrap())).concat());
    }
    all.extend([b"a", b"b", b"\xff"].map(|last| [&[b'x'; 70_000][..], last].concat()));

    for bytes in &all {
        fake.deliver(bytes).await?;
    }

    let shown = fake.delivered(&s.finish().await?);
    assert_eq!(HashSet::<&String>::from_iter(&shown).len(), all.len(), "{shown:#?}");
    Ok(())
}

#[harness::e2e]
async fn a_digest_does_not_vary_with_what_has_a_placeholder(
    s: Scenario,
    #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    #[values(b"", b"\xff")] end: &[u8],
) -> Result {
    let fake = Fake::new(&s, kind).await?;
    let (port, dir, filler) = (s.port()?, s.dir().display(), "x".repeat(70_000));
    s.secret("tok-4f1c9a7be2");

    for text in
        [format!("{port} {dir} tok-4f1c9a7be2 job-8f3a"), "[port-N] [dir] [token] [job]".into()]
    {
        let text = text.replace("[port-N]", &s.normalize(port.to_string()));
        fake.deliver(&[format!("{filler} {text} ").as_bytes(), end].concat()).await?;
    }

    s.redact("job-8f3a", "job");

    let shown = fake.delivered(&s.finish().await?);
    assert!(shown[0].starts_with("[sha256:") && shown[0] == shown[1], "{shown:?}");
    Ok(())
}

mod trials {
    use super::*;
    use crate::{failure_of, inner_fake};

    #[harness::e2e(timeout = "3m")]
    #[ignore = "fails on purpose; another test runs it"]
    async fn reads_a_full_journal(s: Scenario) -> Result {
        let fake = inner_fake(&s).await?;
        fake.on("first");
        fake.call("first").await?;
        let (rule, count) = fake.flood().await?;
        println!("then it said {}", fake.call("bulk").await?);
        println!("{} not counted", count + 1 - rule.runs());
        println!("the first is {}", fake.wait_for_call("first").await?);
        println!("{} listed", fake.history());
        Ok(())
    }

    #[harness::e2e(timeout = "4m")]
    async fn a_full_journal_serves_on_and_cannot_pass_for_whole(
        s: Scenario,
        #[values(Kind::Stub, Kind::Worker, Kind::Service)] kind: Kind,
    ) -> Result {
        let s = s.within(std::time::Duration::from_secs(200));
        let report = failure_of(&s, "journal::trials::reads_a_full_journal", kind).await?;

        assert!(report.contains("then it said ok") && report.contains("is first"), "{report}");
        assert!(report.contains("\n0 not counted") && report.contains("is full"), "{report}");
        Ok(())
    }
}
