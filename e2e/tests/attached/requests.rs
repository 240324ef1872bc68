//! Exactly one request is accepted, and every other is recorded.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use harness::Verdict::{Unproven, Violated};
use harness::{Result, Scenario};
use sha2::{Digest, Sha256};

use crate::{agent, expect, gated, instant, sh};

#[harness::e2e]
async fn each_command_has_its_own_nonce_digest_and_private_socket(s: Scenario) -> Result {
    let (first, second) = (instant(&s).await?, instant(&s).await?);
    let nonce = |command: &str| command.rsplit(' ').next().unwrap().to_owned();

    assert_ne!(nonce(first.shell_command()), nonce(second.shell_command()));
    assert_ne!(first.marker_contents(), second.marker_contents());
    let digest = Sha256::digest(first.shell_command());
    assert_eq!(first.sha256(), digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    let folder = first.socket_path().parent().unwrap().metadata()?;
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);

    sh(&s, &format!("{}; {}", second.shell_command(), first.shell_command())).run().await?;
    Ok(s.assert_order("attached-2.client-exit", "attached.request")?)
}

#[harness::e2e]
#[case::wrong_nonce(r#""$1" "$2" "x$3""#, "wrong-nonce")]
#[case::no_nonce(r#""$1" "$2""#, "wrong-nonce")]
#[case::more_arguments(r#""$@" /bin/echo"#, "altered-client")]
#[case::at_the_limit(r#""$1" "$2" "$(printf %01012d 0)""#, "wrong-nonce")]
#[case::past_the_limit(r#""$1" "$2" "$(printf %01013d 0)""#, "oversized-request")]
#[case::another_client(r#"cp "$1" .; "./${1##*/}" "$2" "$3""#, "altered-client")]
#[case::replaced_client(r#"cp "$1" c; mv c "$1"; "$@""#, "altered-client")]
async fn a_bad_request_starts_nothing(s: Scenario, #[case] run: &str, #[case] why: &str) -> Result {
    let attached = instant(&s).await?;

    let output = sh(&s, &format!("set -- {}; {run}", attached.shell_command())).output().await?;

    assert_eq!(output.status().code(), Some(125));
    assert!(attached.wait_for_start().await.unwrap_err().to_string().contains("did not start"));
    expect(&attached, Violated, &[why]).await;
    assert!(attached.child_pid().is_none() && !attached.marker_path().exists());
    Ok(())
}

#[harness::e2e]
async fn a_client_replaced_by_a_script_is_noticed(s: Scenario) -> Result {
    let attached = instant(&s).await?;
    let replace = r#"rm "$1"; echo 'exit 0' >"$1"; chmod +x "$1"; "$@""#;

    sh(&s, &format!("set -- {}; {replace}", attached.shell_command())).run().await?;

    expect(&attached, Violated, &["altered-client", "never-run"]).await;
    Ok(())
}

#[harness::e2e]
#[case::nothing(0, "silent-connection")]
#[case::a_little(100, "malformed-request")]
#[case::too_much(1025, "oversized-request")]
async fn the_first_failure_stays(s: Scenario, #[case] bytes: usize, #[case] why: &str) -> Result {
    let attached = instant(&s).await?;

    UnixStream::connect(attached.socket_path())?.write_all(&vec![b'x'; bytes])?;
    assert!(attached.wait_for_start().await.is_err());
    agent(&s, "wait", &attached).fails(1).await?;

    expect(&attached, Violated, &[why, "second-connection"]).await;
    Ok(())
}

#[harness::e2e]
async fn a_connection_that_stays_silent_is_given_up_on(s: Scenario) -> Result {
    let attached = instant(&s.within(Duration::from_millis(50))).await?;

    let _open = UnixStream::connect(attached.socket_path())?;

    expect(&attached, Violated, &["silent-connection"]).await;
    Ok(())
}

#[harness::e2e]
async fn a_second_connection_does_not_disturb_the_run(s: Scenario) -> Result {
    let attached = gated(&s).await?;
    let agent = agent(&s, "wait", &attached).start().await?;
    attached.wait_for_start().await?;

    let _second = UnixStream::connect(attached.socket_path())?;
    attached.release().await?;

    assert!(agent.wait().await?.status().success());
    expect(&attached, Violated, &["second-connection"]).await;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn late(s: Scenario) -> Result {
    let attached = instant(&s).await?;
    agent(&s, "wait", &attached).run().await?;
    attached.finish().await.held()?;
    agent(&s, "wait", &attached).output().await?;
    Ok(())
}

#[harness::e2e]
async fn a_run_after_finish_fails_the_test(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "requests::late").await?;

    assert!(report.contains("the attached command was called a second time"), "{report}");
    Ok(())
}

/// Offers its command to the test that runs it, which is not its own.
#[harness::e2e]
#[ignore = "another test runs it"]
async fn lent(s: Scenario) -> Result {
    let attached = instant(&s).await?;
    std::fs::write(std::env::var("WHERE")?, harness::json!(attached.shell_command()).to_string())?;
    assert!(attached.wait_for_start().await.is_err());
    expect(&attached, if e2e::is_portable() { Unproven } else { Violated }, &["foreign-peer"])
        .await;
    Ok(())
}

#[harness::e2e]
async fn a_process_that_the_test_does_not_own_is_refused(s: Scenario) -> Result {
    let offer = s.dir().join("command.json");
    let lender = e2e::inner(&s, "requests::lent").env("WHERE", &offer).start().await?;

    let output = sh(&s, s.wait_for_json(&offer).await?.as_str().unwrap()).output().await?;

    assert_eq!(output.status().code(), Some(125));
    let report = lender.wait().await?;
    assert!(report.stdout().contains(" 1 passed; 0 failed;"), "{}", report.stdout());
    Ok(())
}
