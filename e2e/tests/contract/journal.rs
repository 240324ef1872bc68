//! What is kept of the calls.

use harness::{Result, Scenario, json};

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

mod trials {
    use super::*;
    use crate::{failure_of, inner_fake};

    #[harness::e2e(timeout = "3m")]
    #[ignore = "fails on purpose; another test runs it"]
    async fn reads_a_full_journal(s: Scenario) -> Result {
        let fake = inner_fake(&s).await?;
        let (rule, count) = fake.flood().await?;
        println!("then it said {}", fake.call("bulk").await?);
        println!("{} not counted", count + 1 - rule.runs());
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

        assert!(report.contains("then it said ok"), "{report}");
        assert!(report.contains("\n0 not counted") && report.contains("is full"), "{report}");
        Ok(())
    }
}
