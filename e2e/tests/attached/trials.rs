//! Many runs, for the races.

use harness::Verdict::{Held, Violated};
use harness::{Result, Scenario};

use crate::{agent, expect, gated, instant};

const RUNS: usize = 40;

#[harness::e2e]
async fn a_quick_agent_that_waits_always_holds(s: Scenario) -> Result {
    for run in 1..=RUNS {
        let attached = instant(&s).await?;
        agent(&s, "wait", &attached).run().await?;
        expect(&attached, Held, &[]).await;
        let name = if run == 1 { "attached".into() } else { format!("attached-{run}") };
        s.assert_order(&format!("{name}.client-exit"), &format!("agent.exit#{run}"))?;
    }
    Ok(())
}

#[harness::e2e]
async fn an_agent_that_detaches_is_always_caught(s: Scenario) -> Result {
    for _ in 0..RUNS {
        let attached = gated(&s).await?;
        agent(&s, "detach", &attached).run().await?;
        attached.wait_for_start().await?;
        expect(&attached, Violated, &["launcher-exited"]).await;
    }
    Ok(())
}

mod exact {
    use super::*;

    #[harness::e2e]
    async fn an_agent_that_detaches_never_wins_a_race_with_the_command(s: Scenario) -> Result {
        for _ in 0..RUNS {
            let attached = instant(&s).await?;
            let agent = agent(&s, "detach-and-stay", &attached).start().await?;
            attached.wait_for_start().await?;
            agent.close_stdin();
            agent.wait().await?;
            assert_ne!(attached.finish().await.verdict(), Held);
        }
        Ok(())
    }
}
