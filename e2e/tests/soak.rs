//! Restart soaks, against an app and a driver that behave and that misbehave.

use std::path::PathBuf;
use std::time::Duration;

use fixtures::handles::ask;
use harness::{
    Command, Process, Ready, Report, Result, Scenario, Select, Signal, Soak, SoakAction,
    SoakDriver, Value, Verdict,
};

/// Talks to the `driver` process, and reads the state from the app itself.
struct Client {
    driver: PathBuf,
    app: PathBuf,
}

impl SoakDriver for Client {
    type Handle = String;

    async fn observe(&mut self, _: &Process) -> Result<String> {
        Ok(ask(&self.driver, "observe")?)
    }

    async fn act(&mut self, _: &Process, handle: String) -> Result<SoakAction> {
        let answer = ask(&self.driver, &format!("press {handle}"))?;
        match answer.strip_prefix("refused ") {
            Some(why) => Ok(SoakAction::Refused(why.into())),
            None if answer == "done" => Ok(SoakAction::Done),
            None => Err(answer.into()),
        }
    }

    async fn state(&mut self, _: &Process) -> Result<Value> {
        Ok(serde_json::from_str(&ask(&self.app, "state")?)?)
    }
}

/// A client that goes wrong by itself.
enum Broken {
    Blind(Client),
    Hangs(Client),
    Panics(Client),
    /// Kills this process in the second round.
    Kills(Client, Box<harness::OwnedProcess>, usize),
}

impl SoakDriver for Broken {
    type Handle = String;

    async fn observe(&mut self, app: &Process) -> Result<String> {
        let (Self::Blind(client)
        | Self::Hangs(client)
        | Self::Panics(client)
        | Self::Kills(client, ..)) = self;
        client.observe(app).await
    }

    async fn act(&mut self, app: &Process, handle: String) -> Result<SoakAction> {
        match self {
            Self::Blind(client) => client.act(app, handle).await,
            Self::Hangs(_) => std::future::pending().await,
            Self::Panics(_) => panic!("the client's own assertion"),
            Self::Kills(client, victim, actions) => {
                *actions += 1;
                if *actions == 3 {
                    victim.signal(Signal::Kill).await?;
                }
                client.act(app, handle).await
            }
        }
    }

    async fn state(&mut self, app: &Process) -> Result<Value> {
        match self {
            Self::Kills(client, ..) => client.state(app).await,
            _ => Ok(Value::Null),
        }
    }
}

fn handles(s: &Scenario, role: &str) -> Command {
    s.command(harness::bin!("handles")).name(role).arg(role)
}

/// Starts the driver and the app, each with its flaws.
async fn start(s: &Scenario, app: &[&str], driver: &[&str]) -> Result<(Process, Client)> {
    let client = Client { driver: s.socket_path("driver"), app: s.socket_path("app") };
    let ready = || Ready::line("listening");
    handles(s, "driver")
        .args([&client.driver, &client.app])
        .args(driver)
        .ready(ready())
        .start()
        .await?;
    Ok((handles(s, "app").arg(&client.app).args(app).ready(ready()).start().await?, client))
}

fn soak<'a>(s: &Scenario, app: &'a mut Process, rounds: usize) -> Soak<'a> {
    s.soak(app, rounds)
        .helpers(1, Select::args(["helper"]))
        .bystander("driver", Select::arg("driver"))
}

/// The verdict and the reasons, without the doubt that the portable back end always adds.
fn ending(report: &Report) -> (Verdict, Vec<&str>) {
    let mut reasons = report.reasons();
    reasons.retain(|&reason| !(e2e::is_portable() && reason == "sampled"));
    (report.verdict(), reasons)
}

fn cases(report: &Report) -> usize {
    report.details()["cases"].as_array().map_or(0, Vec::len)
}

/// For a soak that is meant to reach the limit of a wait.
fn hasty(s: &Scenario) -> Scenario {
    s.within(Duration::from_millis(300))
}

#[harness::e2e]
async fn a_sound_soak_is_held_unless_the_back_end_samples(s: Scenario) -> Result {
    let (mut app, client) = start(&s, &[], &[]).await?;

    let report = soak(&s, &mut app, 3).signal(Signal::Kill).run(client).await;

    let expected = match e2e::is_portable() {
        true => (Verdict::Unproven, vec!["sampled"]),
        false => (Verdict::Held, vec![]),
    };
    assert_eq!((report.verdict(), report.reasons()), expected, "{report}");
    assert_eq!(cases(&report), 3);
    assert_eq!(report.details()["cases"][2]["to"]["host"]["id"]["pid"], app.pid());
    Ok(())
}

#[harness::e2e(allow_leaks)]
#[case::lenient(&[], &["lenient"], Verdict::Violated, &["stale-accepted", "stale-changed-state"], 1)]
#[case::renumbers(&[], &["renumbers"], Verdict::Violated, &["stale-accepted", "stale-changed-state"], 1)]
#[case::checks_late(&[], &["checks-late"], Verdict::Violated, &["stale-changed-state"], 1)]
#[case::refuses_all(&[], &["refuses-all"], Verdict::Unproven, &["no-fresh-success"], 3)]
#[case::abandons(&["abandons"], &[], Verdict::Violated, &["abandoned"], 1)]
#[case::starts_once(&["starts-once"], &[], Verdict::Violated, &["restart-failed"], 1)]
#[case::denies_once(&[], &["denies-once"], Verdict::Violated, &["refused-changed-state"], 2)]
#[case::drops_once(&[], &["drops-once"], Verdict::Violated, &["done-changed-nothing"], 3)]
async fn a_flaw_is_caught(
    s: Scenario,
    #[case] app: &[&str],
    #[case] driver: &[&str],
    #[case] verdict: Verdict,
    #[case] reasons: &[&str],
    #[case] rounds: usize,
) -> Result {
    let (mut app, client) = start(&s, app, driver).await?;

    let report = soak(&s, &mut app, 3).run(client).await;

    assert_eq!(ending(&report), (verdict, reasons.to_vec()), "{report}");
    assert_eq!(cases(&report), rounds);
    assert!(report.held().unwrap_err().to_string().starts_with("e2e/tests/soak.rs:"), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_crash_is_not_a_refusal(s: Scenario) -> Result {
    let (mut app, client) = start(&s, &[], &["crashes"]).await?;
    let driver = s.processes().find(Select::arg("driver")).await?;

    let report = s.soak(&mut app, 3).run(client).await;
    driver.wait_for_exit().await?;

    assert_eq!(ending(&report), (Verdict::Unproven, vec!["driver-failed"]), "{report}");
    Ok(())
}

#[harness::e2e]
async fn a_helper_or_host_that_lives_through_the_restart_is_caught(s: Scenario) -> Result {
    let (mut app, client) = start(&s, &["helperless"], &[]).await?;
    let again = Client { driver: client.driver.clone(), app: client.app.clone() };
    handles(&s, "helper").start().await?.processes().wait_for(Select::args(["helper"])).await?;

    let helper = soak(&hasty(&s), &mut app, 3).run(client).await;
    let host = hasty(&s).soak(&mut app, 3).host(Select::args(["helper"])).run(again).await;

    assert_eq!(ending(&helper), (Verdict::Violated, vec!["helper-not-new"]), "{helper}");
    assert_eq!(ending(&host), (Verdict::Violated, vec!["host-not-new"]), "{host}");
    Ok(())
}

#[harness::e2e]
async fn a_helper_or_bystander_that_is_not_there_proves_nothing(s: Scenario) -> Result {
    let (mut app, client) = start(&s, &["helperless"], &[]).await?;
    let again = Client { driver: client.driver.clone(), app: client.app.clone() };

    let helper = hasty(&s).soak(&mut app, 3).helpers(1, Select::arg("helper")).run(client).await;
    let bystander = hasty(&s).soak(&mut app, 3).bystander("db", "postgres").run(again).await;

    assert_eq!(ending(&helper), (Verdict::Unproven, vec!["helper-missing"]), "{helper}");
    assert_eq!(ending(&bystander), (Verdict::Unproven, vec!["bystander-missing"]), "{bystander}");
    Ok(())
}

#[harness::e2e]
async fn a_lost_bystander_is_caught_in_its_round(s: Scenario) -> Result {
    let (mut app, client) = start(&s, &[], &[]).await?;
    let editor = s.command("cat").start().await?.processes().find("cat").await?;

    let soak = soak(&s, &mut app, 3).bystander("editor", "cat");
    let report = soak.run(Broken::Kills(client, editor.into(), 0)).await;

    assert_eq!(ending(&report), (Verdict::Violated, vec!["bystander-lost"]), "{report}");
    assert!(report.to_string().contains("round 2: the bystander `editor` has exited"), "{report}");
    assert_eq!(cases(&report), 2);
    Ok(())
}

#[harness::e2e]
#[case::blind(Broken::Blind, Verdict::Unproven, "state-blind")]
#[case::hangs(Broken::Hangs, Verdict::Unproven, "driver-failed")]
#[case::panics(Broken::Panics, Verdict::Violated, "driver-panicked")]
async fn a_broken_client_does_not_pass(
    s: Scenario,
    #[case] broken: fn(Client) -> Broken,
    #[case] verdict: Verdict,
    #[case] reason: &str,
) -> Result {
    let (mut app, client) = start(&s, &[], &[]).await?;

    let report = hasty(&s).soak(&mut app, 2).run(broken(client)).await;

    assert_eq!(ending(&report), (verdict, vec![reason]), "{report}");
    Ok(())
}

#[harness::e2e]
#[case::none(0)]
#[case::endless(usize::MAX)]
async fn the_number_of_rounds_is_bounded(s: Scenario, #[case] rounds: usize) -> Result {
    let (mut app, client) = start(&s, &[], &[]).await?;

    // Spawning also shows that a soak can move to another thread.
    let report = tokio::spawn(async move { s.soak(&mut app, rounds).run(client).await }).await?;

    assert_eq!((report.verdict(), report.reasons()), (Verdict::Unproven, vec!["invalid"]));
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn gives_up_in_mid_round(s: Scenario) -> Result {
    let (mut app, client) = start(&s, &[], &[]).await?;
    let restarted = s.eventually("a restart", || async {
        Ok(s.assert_order("app.ready#1", "app.ready#2").is_ok())
    });
    tokio::select! {
        report = soak(&s, &mut app, 3).run(Broken::Hangs(client)) => Ok(report.held()?),
        restarted = restarted => Ok(restarted?),
    }
}

#[harness::e2e]
async fn a_dropped_soak_fails_the_test_and_keeps_its_cases(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "gives_up_in_mid_round").await?;

    assert!(report.contains("soak of `app`: 0 of 3 rounds ran"), "{report}");
    let evidence = s.wait_for_json("artifacts/soak/gives_up_in_mid_round/evidence.json").await?;
    assert!(evidence["fixtures"][0]["cases"][0]["from"]["helpers"][0]["id"]["pid"].is_u64());
    Ok(())
}

mod exact {
    use super::*;

    #[harness::e2e(snapshot = "../../snapshots")]
    async fn a_stale_handle_is_refused_with_no_dispatch(s: Scenario) -> Result {
        let (mut app, client) = start(&s, &[], &[]).await?;

        soak(&s, &mut app, 2).run(client).await.held()?;

        assert_eq!(ask(&s.socket_path("app"), "state")?, r#"{"presses":1}"#);
        Ok(())
    }

    #[harness::e2e(snapshot = "../../snapshots")]
    async fn the_round_that_let_a_stale_handle_through_is_in_the_evidence(s: Scenario) -> Result {
        let (mut app, client) = start(&s, &[], &["lenient"]).await?;

        let report = soak(&s, &mut app, 2).run(client).await;

        assert_eq!(report.verdict(), Verdict::Violated);
        assert!(report.to_string().contains(r#"after     {"presses":1}"#), "{report}");
        Ok(())
    }

    #[cfg(feature = "slow")]
    mod trials {
        use super::*;

        #[harness::e2e(timeout = "300s")]
        async fn three_hundred_rounds_hold(s: Scenario) -> Result {
            let (mut app, client) = start(&s, &[], &[]).await?;

            let report = soak(&s, &mut app, 300).run(client).await;

            report.held()?;
            assert_eq!(cases(&report), 300);
            Ok(())
        }
    }
}
