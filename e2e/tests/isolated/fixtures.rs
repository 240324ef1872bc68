//! Each of the other fixtures, once, in an isolated test.

use std::io::{Read, Write};
use std::net::TcpStream;

use e2e::{assert_says, sh};
use harness::{Protocol, Ready, Result, Scenario, Select, Signal};

#[harness::e2e(isolated, snapshot = "../../../snapshots")]
async fn a_daemon_and_its_evidence(s: Scenario) -> Result {
    let (kv, port) = (s.command(harness::bin!("kv")), s.port()?);
    let number = port.to_string();
    let daemon = kv.clone().args(["serve", &number, "--daemon"]).ready(Ready::port(port));
    let mut daemon = daemon.start().await?;

    kv.clone().args(["set", &number, "colour", "green"]).run().await?;
    daemon.restart(Signal::Kill).await?;

    assert_eq!(kv.args(["get", &number, "colour"]).run().await?.stdout(), "green\n");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_view(s: Scenario) -> Result {
    let shell = sh(&s, "sleep 600 & echo $!; wait; true").start().await?;

    let sleep = shell.processes().wait_for(Select::name("sleep")).await?;

    shell.wait_for_line(&sleep.pid().to_string()).await?;
    sleep.signal(Signal::Term).await?;
    assert!(shell.wait().await?.status().success());
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_stub_a_worker_and_an_attached_command(s: Scenario) -> Result {
    s.stub("git")?.on(["rev-parse", "HEAD"]).stdout("abc123\n");
    let worker = s.worker().protocol(Protocol::Text);
    worker.on("PING").reply("PONG");
    let attached = s.attached_command().start().await?;

    let script = sh(&s, r#"git rev-parse HEAD; echo PING | "$1"; eval "$2""#);
    let output = script.arg(worker.path()).arg(attached.shell_command()).run().await?;

    assert_says(output.stdout(), "abc123\nPONG\n");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_service_behind_a_proxy(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/health").reply(200, "ok");
    let link = s.proxy(service.port()).await?;
    let (mut client, mut answer) = (TcpStream::connect(link.port().addr())?, String::new());

    client.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
    client.read_to_string(&mut answer)?;

    assert!(answer.ends_with("ok"), "{answer}");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_terminal(s: Scenario) -> Result {
    let shell = sh(&s, "printf 'Name: '; read name; echo \"hello $name\" > /dev/tty");
    let shell = shell.terminal().start().await?;

    shell.expect("Name:").await?;
    shell.send_text("Ada\n").await?;

    shell.expect("hello Ada").await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_denied_target(s: Scenario) -> Result {
    let target = s.deny_writes_fresh("proof.txt")?;
    s.command("touch").arg(target.path()).run().await?;
    assert!(target.finish().await.reasons().contains(&"created"));
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn leaks(s: Scenario) -> Result {
    s.defer_command(s.command("touch").arg(std::env::var("NOTE")?))?;
    sh(&s, "sleep 600 > /dev/null 2>&1 &").run().await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_leak_a_deferred_command_and_the_page(s: Scenario) -> Result {
    let runner = e2e::inner(&s, "fixtures::leaks").env("NOTE", s.dir().join("note"));

    assert_says(runner.fails(101).await?.stdout(), "sleep 600");

    assert_eq!(s.read("note")?, "");
    assert_says(s.read("artifacts/isolated/fixtures.leaks/report.html")?, "sleep 600");
    Ok(())
}

#[cfg(feature = "programs")]
mod programs {
    use super::*;

    #[harness::e2e(isolated, requires = "curl")]
    async fn https(s: Scenario) -> Result {
        let service = s.https_service().await?;
        service.on("GET", "/").reply(200, "ok");
        let curl = s.command("curl").arg(service.url()).envs(service.trust_env());
        assert_eq!(curl.run().await?.stdout(), "ok");
        Ok(())
    }

    #[harness::e2e(isolated, requires = "tmux")]
    async fn tmux(s: Scenario) -> Result {
        let shell = s.command("sh").env("PS1", "ready> ");
        s.tmux().new_session("work", shell).start().await?.wait_for_text("ready>").await?;
        Ok(())
    }
}

mod exact {
    use std::path::PathBuf;

    use ::fixtures::handles::ask;
    use harness::{Process, SoakAction, SoakDriver, Value};

    use super::*;

    #[harness::e2e(isolated, trace)]
    async fn a_trace(s: Scenario) -> Result {
        sh(&s, "uname > /dev/null; true").run().await?;

        let journal = s.processes().journal().await?;

        assert!(journal.iter().any(|process| process.name() == "uname"));
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn effects(s: Scenario) -> Result {
        let effects = s.effects();
        s.command("mkdir").arg("out").observed_by(&effects).run().await?;
        assert_eq!(effects.summary(), ["create [dir]/out"]);
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn a_crash_test(s: Scenario) -> Result {
        s.write("data/count", "1\n")?;

        let report = s.crash_test("data", sh(&s, "echo 2 > data/count")).check(async |_| {
            assert_ne!(s.read("data/count")?, "");
            Ok(())
        });

        assert_eq!(report.await.reasons(), ["corrupt"]);
        Ok(())
    }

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
            let refusal = answer.strip_prefix("refused ");
            Ok(refusal.map_or(SoakAction::Done, |why| SoakAction::Refused(why.into())))
        }

        async fn state(&mut self, _: &Process) -> Result<Value> {
            Ok(serde_json::from_str(&ask(&self.app, "state")?)?)
        }
    }

    #[harness::e2e(isolated)]
    async fn a_soak(s: Scenario) -> Result {
        let client = Client { driver: s.socket_path("driver"), app: s.socket_path("app") };
        let handles = |role: &str| {
            s.command(harness::bin!("handles")).name(role).arg(role).ready(Ready::line("listening"))
        };
        handles("driver").args([&client.driver, &client.app]).start().await?;
        let mut app = handles("app").arg(&client.app).start().await?;

        s.soak(&mut app, 2).signal(Signal::Kill).run(client).await.held()?;
        Ok(())
    }
}
