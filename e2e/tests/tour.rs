//! A short tour. Each scenario prints its evidence, or the report that it expects.

use std::io::{Read, Write};

use harness::{Fault, Ready, Result, Scenario, Select, Signal, Verdict};

async fn show(s: &Scenario) -> Result {
    println!("\n{}\n", s.finish().await?);
    Ok(())
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_daemon_keeps_its_data_through_sigkill(s: Scenario) -> Result {
    let (kv, port) = (s.command(harness::bin!("kv")), s.port()?);
    let number = port.to_string();
    let mut daemon =
        kv.clone().args(["serve", &number, "--daemon"]).ready(Ready::port(port)).start().await?;

    kv.clone().args(["set", &number, "colour", "green"]).run().await?;
    daemon.restart(Signal::Kill).await?;

    assert_eq!(kv.args(["get", &number, "colour"]).run().await?.stdout(), "green\n");
    show(&s).await
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_release_script_retries_a_failing_git(s: Scenario) -> Result {
    let git = s.stub("git")?;
    git.on(["rev-parse", "HEAD"]).stdout("abc123\n");
    git.on(["push", "origin", "abc123"]).times(2).fault(Fault::refuse("the remote hung up"));
    let release = s.write(
        "release",
        "#!/bin/sh\nhead=$(git rev-parse HEAD)\ngit push origin $head || git push origin $head\n",
    )?;

    s.command(release).run().await?;

    show(&s).await
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_file_that_existed_for_a_moment_is_caught(s: Scenario) -> Result {
    let secrets = s.deny_writes(".env")?;

    s.command("sh").args(["-c", "echo TOKEN=1 > .env; rm .env"]).run().await?;

    let report = secrets.finish().await;
    println!("\n{report}\n");
    assert_eq!(report.verdict(), Verdict::Violated);
    Ok(())
}

#[harness::e2e]
async fn a_supervisor_that_abandons_its_worker_is_caught(s: Scenario) -> Result {
    let supervisor = s.command("sh").args(["-c", "sleep 600 & wait"]).start().await?;
    supervisor.processes().wait_for(Select::name("sleep")).await?;

    let output = supervisor.stop().await?;

    println!("\nabandoned: {:?}\n", output.abandoned());
    assert_eq!(output.abandoned(), ["sleep 600"]);
    Ok(())
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_service_does_the_work_and_loses_the_reply(s: Scenario) -> Result {
    let service = s.service().await?;
    let pay = service.on("POST", "/pay").reply(200, "paid").fault(Fault::DropReply);
    let ask = || -> Result<String> {
        let mut connection =
            std::net::TcpStream::connect(service.url().trim_start_matches("http://"))?;
        connection.write_all(b"POST /pay HTTP/1.0\r\nContent-Length: 0\r\n\r\n")?;
        let mut reply = String::new();
        connection.read_to_string(&mut reply)?;
        Ok(reply)
    };

    assert_eq!(ask()?, "");
    assert!(ask()?.ends_with("paid"));

    assert_eq!(pay.runs(), 2, "a blind retry pays twice");
    show(&s).await
}

mod exact {
    use super::*;

    #[harness::e2e(snapshot = "../../snapshots")]
    async fn an_agent_that_looks_for_a_key_is_stopped(s: Scenario) -> Result {
        let script =
            "#!/bin/sh\nmkdir workspace\nsh -c 'cat ~/.ssh/id || true' > workspace/notes\n";
        let effects = s.effects();
        effects.writes_only(["workspace"]).deny_reads(s.home().join(".ssh"));

        s.command(s.write("agent", script)?).observed_by(&effects).run().await?;

        let report = effects.finish().await;
        println!("\n{report}\n\n{:#?}\n", effects.summary());
        assert_eq!(report.reasons(), ["forbidden-read"]);
        Ok(())
    }

    #[harness::e2e(snapshot = "../../snapshots")]
    async fn a_power_cut_empties_a_file_that_was_not_synced(s: Scenario) -> Result {
        s.write("data/config", "old")?;
        let save =
            s.command("sh").args(["-c", "printf new > data/next && mv data/next data/config"]);

        let report = s.crash_test("data", save).power_loss().check(async |state| {
            let text = s.read("data/config")?;
            assert!(text == "new" || (text == "old" && !state.exited()), "it has {text:?}");
            Ok(())
        });

        let report = report.await;
        println!("\n{report}\n");
        assert_eq!(report.reasons(), ["corrupt"]);
        Ok(())
    }
}
