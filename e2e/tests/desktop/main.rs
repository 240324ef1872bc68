//! The pieces together: a client of a remote desktop, against a fake driver and a stubbed runner.

mod driver;

use std::time::Duration;

use driver::Driver;
use harness::{Command, Fault, Gate, Ready, Result, Scenario, Signal, Value, json};

/// What the client says on stderr when it fails.
async fn complaint(client: Command) -> Result<String> {
    let output = client.output().await?;
    assert_eq!(output.status().code(), Some(1), "{output:?}");
    Ok(output.stderr().into())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_whole_session(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    // How long the client has to poll does not show in the snapshot.
    let [polls, frames, calls] = rand::random::<[u8; 3]>().map(|count| usize::from(count % 4));
    driver.desk().unready_polls = polls;
    driver.desk().blank_frames = frames;
    driver.desk().busy_calls = calls;
    let steps =
        ["screenshot", "record", "click 3 4", "type héllo", "stop", "state", "fetch video/1"];

    let output = driver.client(&steps).run().await?;

    assert_eq!(
        output.stdout(),
        "a frame of 6 bytes\nrecording\nclick done\ntype done\n2 segments verified\n\
         [\"(3, 4)\",\"héllo\"]\nhéllo\n"
    );
    assert_eq!(std::fs::read(s.dir().join("frame"))?, b"pixels");
    assert_eq!((driver.ready.runs(), driver.screenshot.runs()), (polls + 1, frames + 1));
    Ok(())
}

/// Loses the reply to a click, and requires the click to happen once all the same.
async fn lose_a_reply(s: &Scenario, arguments: &[&str]) -> Result<Driver> {
    let driver = Driver::start(s).await?;
    driver.click.times(2).fault(Fault::DropReply);
    driver.client(arguments).run().await?;
    assert_eq!(driver.desk().input, ["(3, 4)"], "the click must happen once");
    Ok(driver)
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_retry_after_a_lost_reply_keeps_its_id_and_the_work_happens_once(s: Scenario) -> Result {
    let driver = lose_a_reply(&s, &["click 3 4"]).await?;

    let [lost, retry] = &driver.click.requests()?[..] else { panic!("not two calls") };
    assert_eq!((lost.fault(), lost.ran(), retry.fault()), (Some("drop-reply"), true, None));
    assert_eq!(lost.params()["request_id"], retry.params()["request_id"]);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn a_retry_with_a_new_id(s: Scenario) -> Result {
    lose_a_reply(&s, &["--new-id-on-retry", "click 3 4"]).await.map(drop)
}

#[harness::e2e]
async fn a_client_that_does_the_work_twice_is_caught(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "a_retry_with_a_new_id").await?;
    for part in ["the click must happen once", r#"["(3, 4)", "(3, 4)"]"#, "click 200 drop-reply"] {
        assert!(report.contains(part), "{report}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_refused_click_is_not_retried(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    driver.click.times(1).fault(Fault::refuse("locked"));

    assert_eq!(complaint(driver.client(&["click 3 4"])).await?, "desktop: refused: \"locked\"\n");
    assert!(driver.desk().input.is_empty());
    Ok(())
}

#[harness::e2e]
async fn readiness_can_fail_for_good_and_needs_the_token(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    driver.deploy.times(2);
    driver.teardown.times(2);
    driver.desk().unready_polls = 2;
    driver.desk().broken = true;

    let stranger = driver.client(&[]).env("DESKTOP_TOKEN", "another-token");
    assert!(complaint(stranger).await?.contains("/ready: 401"));
    assert_eq!(complaint(driver.client(&[])).await?, "desktop: /ready: 500 no display\n");

    let statuses: Vec<_> = driver.ready.requests()?.iter().flat_map(|poll| poll.status()).collect();
    assert_eq!(statuses, [401, 503, 503, 500]);
    Ok(())
}

#[harness::e2e]
async fn a_slow_frame_is_given_up(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    driver.screenshot.fault(Fault::Delay(Duration::from_secs(3600)).after(1));

    driver.client(&["screenshot", "hurried-screenshot"]).run().await?;

    let frames = driver.screenshot.requests()?;
    let cancelled: Vec<_> = frames.iter().map(|frame| frame.cancelled()).collect();
    assert_eq!((cancelled, driver.screenshot.runs()), (vec![false, true, false], 2));
    Ok(())
}

#[harness::e2e]
async fn a_padded_segment_fails_its_digest(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    driver.files.fault(Fault::Pad(1).after(1));

    let said = complaint(driver.client(&["record", "type a", "type b", "stop"])).await?;

    assert_eq!(said, "desktop: video/1 does not match the manifest\n");
    Ok(())
}

#[harness::e2e]
async fn the_state_is_read_after_its_hook_and_a_reset_takes_some_polls(s: Scenario) -> Result {
    let (driver, hook) = (Driver::start(&s).await?, Gate::new());
    driver.desk().busy_calls = 2;
    driver.desk().hook = Some(hook.clone());
    driver.desk().unready_after_reset = 3;

    let client = driver.client(&["state", "reset", "state"]).start().await?;
    hook.wait_for_call().await?;
    driver.desk().input.push("meanwhile".into());
    hook.open();

    assert_eq!(client.wait().await?.stdout(), "[\"meanwhile\"]\nreset\n[]\n");
    let calls = driver.service.requests()?;
    assert_eq!(calls.iter().filter(|call| call.name() == Some("state.get")).count(), 2 + 2);
    assert_eq!(driver.ready.runs(), 1 + 3 + 1);
    Ok(())
}

#[harness::e2e]
async fn exec_has_its_own_home_and_path_no_stdin_and_a_limit(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    let steps = [
        "exec whereami; cat; echo \"$HOME\"; command -v runner; printf 7 > ~/note; exit 3",
        "fetch note",
        "exec printf first; yes aaaaaaa | head -c 2000000",
    ];

    let output = driver.client(&steps).stdin("the client's own input").run().await?;

    let lines = output.stdout().lines().map(serde_json::from_str);
    let lines = lines.collect::<Result<Vec<Value>, _>>()?;
    let stdout = format!("remote\n{}\n", driver.home.display());
    assert_eq!(lines[..2], [json!({ "code": 3, "stdout": stdout, "cut": false }), json!(7)]);
    let flood = lines[2]["stdout"].as_str().unwrap();
    assert_eq!((&flood[..6], flood.len(), &lines[2]["cut"]), ("firsta", 1 << 20, &json!(true)));
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn a_detached_child_of_exec_ends_with_the_test(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    let steps = ["exec (nohup sleep 600 > /dev/null 2>&1 & echo $! > pid)"];
    driver.client(&steps).run().await?;
    let pid = std::fs::read_to_string(driver.home.join("pid"))?.trim().parse()?;
    assert!(e2e::is_alive(pid));

    s.finish().await?;

    assert!(!e2e::is_alive(pid));
    Ok(())
}

#[harness::e2e]
async fn a_slow_runner_that_chatters_is_waited_for(s: Scenario) -> Result {
    let (driver, gate) = (Driver::start(&s).await?, Gate::new());
    let chatter = "pulling a layer\n".repeat(5000);
    driver.deploy.repeat(0).then().stdout(format!("{chatter}url={}\ndone\n", driver.service.url()));
    driver.deploy.stderr("warning: old image\n").fault(Fault::Hold(gate.clone()));

    let client = driver.client(&["type a"]).start().await?;
    gate.wait_for_call().await?;
    assert!(driver.service.requests()?.is_empty());
    gate.open();

    let output = client.wait().await?;
    assert_eq!(output.stdout(), "type done\n");
    assert_eq!(output.stderr().matches("pulling a layer").count(), 5000);
    Ok(())
}

#[harness::e2e]
async fn a_failed_deploy_is_torn_down_and_a_failed_teardown_is_reported(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    driver.deploy.exit(3);
    driver.teardown.exit(4);

    assert_eq!(
        complaint(driver.client(&["type a"])).await?,
        "desktop: deploy failed: exit status: 3\ndesktop: teardown failed: exit status: 4\n"
    );
    assert!(driver.service.requests()?.is_empty());
    Ok(())
}

#[harness::e2e]
async fn sigterm_reaches_a_runner_that_is_deploying(s: Scenario) -> Result {
    let driver = Driver::start(&s).await?;
    driver.deploy.handle(|runner| async move {
        runner.catch(Signal::Term).await?;
        runner.write_stdout("booting\n").await?;
        runner.write_stdout(format!("noticed {}\n", runner.wait_for_signal().await?)).await?;
        runner.set_exit_code(143);
        Ok(())
    });
    let client = driver.client(&["type a"]).ready(Ready::line("booting")).start().await?;

    client.signal(Signal::Term).await?;

    let output = client.wait().await?;
    assert_eq!(output.code(), Some(1));
    assert_eq!(
        output.stderr(),
        "runner: booting\nrunner: noticed SIGTERM\ndesktop: deploy failed: exit status: 143\n"
    );
    Ok(())
}

mod trials {
    use super::*;

    #[harness::e2e]
    async fn an_11_mib_frame_arrives_whole(s: Scenario) -> Result {
        let (driver, frame) = (Driver::start(&s).await?, b"eleven MiB\xff".repeat(1 << 20));
        driver.desk().frame = frame.clone();

        let output = driver.client(&["screenshot"]).run().await?;

        assert_eq!(output.stdout(), format!("a frame of {} bytes\n", 11 << 20));
        assert!(std::fs::read(s.dir().join("frame"))? == frame);
        Ok(())
    }
}
