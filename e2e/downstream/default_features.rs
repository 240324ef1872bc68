//! What a user has with the default features.

use std::io::{Read, Write};

use harness::{Result, Scenario};

#[harness::e2e]
async fn a_stub_answers(s: Scenario, #[values("v1", "v2")] tag: &str) -> Result {
    s.stub("git")?.on(["tag"]).stdout(tag);

    assert_eq!(s.command("git").arg("tag").run().await?.stdout(), tag);
    Ok(())
}

#[harness::e2e]
async fn a_service_answers(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(200, "pong");

    let mut client = std::net::TcpStream::connect(service.port().addr())?;
    client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    let mut answer = String::new();
    client.read_to_string(&mut answer)?;

    assert!(answer.ends_with("pong"), "{answer}");
    Ok(())
}

#[harness::e2e]
async fn a_denied_target_follows_a_link_to_a_missing_file(s: Scenario) -> Result {
    s.command("sh").args(["-c", "mkdir kept; ln -s ../outside kept/link"]).run().await?;
    let target = s.deny_writes("kept")?;

    s.command("sh").args(["-c", "echo x > kept/link; rm outside"]).run().await?;

    assert_eq!(target.finish().await.verdict(), harness::Verdict::Violated);
    Ok(())
}

#[harness::e2e]
async fn only_the_exact_back_end_proves_a_target_untouched(s: Scenario) -> Result {
    let is_portable = std::env::var("HARNESS_BACKEND").is_ok_and(|name| name == "portable");

    let report = s.deny_writes("kept")?.finish().await;

    assert_eq!(report.reasons(), if is_portable { vec!["no-barrier"] } else { vec![] });
    Ok(())
}

#[harness::e2e]
async fn a_terminal_shows_a_prompt(s: Scenario) -> Result {
    let script = "test -t 0 && printf 'name? '; read name";
    let mut shell = s.command("sh").args(["-c", script]).terminal().start().await?;

    shell.expect("name? ").await?;
    shell.send_text("me\n").await?;

    assert!(shell.wait().await?.status().success());
    Ok(())
}
