//! HTTPS, and the service as a proxy, with curl, Python and Node as clients.

use std::time::Duration;

use harness::http::Certificate;
use harness::{Command, Fault, Feed, Result, Scenario, Service, Verdict};

use crate::client::get;
use crate::{assert_has, finding};

const PYTHON: &str = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode(), end='')";
const NODE: &str =
    "fetch(process.argv[1]).then(it => it.text()).then(it => process.stdout.write(it))";

fn client(s: &Scenario, program: &str, url: &str) -> Command {
    let words = match program {
        "curl" => ["-sS", "--fail"],
        "python3" => ["-c", PYTHON],
        _ => ["-e", NODE],
    };
    s.command(program).args(words).arg(url)
}

fn curl(s: &Scenario, service: &Service) -> Command {
    client(s, "curl", &service.url()).envs(service.trust_env())
}

#[harness::e2e(requires = ["curl", "python3", "node"], timeout = "5m")]
#[case::curl("curl", ["expired", "subject name", "issuer"])]
#[case::python("python3", ["expired", "mismatch", "issuer"])]
#[case::node("node", ["expired", "altnames", "verify"])]
async fn a_client_takes_the_valid_certificate_and_refuses_each_bad_one(
    s: Scenario,
    #[case] program: &str,
    #[case] said: [&str; 3],
) -> Result {
    let service = s.https_service().await?;
    service.on("GET", "/").reply(200, "ok").times(1);
    let fetch = client(&s, program, &service.url()).envs(service.trust_env());

    for (certificate, said) in
        [Certificate::Expired, Certificate::WrongHost, Certificate::Untrusted].into_iter().zip(said)
    {
        service.certificate(certificate);
        let output = fetch.clone().output().await?;
        assert!(!output.status().success());
        assert_has(output.stderr(), &[said]);
    }
    service.certificate(Certificate::Valid);

    assert_eq!(fetch.run().await?.stdout(), "ok");
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn each_fault_looks_as_it_does_without_tls(s: Scenario) -> Result {
    let mut seen = Vec::new();
    for service in [s.service().await?, s.https_service().await?] {
        let route = service.on("GET", "/").reply(200, "wxyz");
        let faults = [
            Fault::refuse("busy"),
            Fault::DropReply,
            Fault::Truncate(2),
            Fault::Pad(100_000),
            Fault::Duplicate,
            Fault::Garbage,
            Fault::Crash,
        ];
        for fault in faults {
            route.fault(fault.clone());
            // Without a length to go by, curl shows all that comes.
            let raw = ["--http0.9", "--ignore-content-length"]
                .iter()
                .filter(|_| matches!(fault, Fault::Duplicate | Fault::Garbage));
            let output = curl(&s, &service).args(raw).output().await?;
            let body = output.stdout().lines().filter(|line| !line.starts_with("date:"));
            seen.push((output.status().code(), String::from_iter(body), route.runs()));
        }
    }
    let (plain, secure) = seen.split_at(seen.len() / 2);
    assert_eq!(plain, secure);
    assert_eq!(Vec::from_iter(plain.iter().flat_map(|it| it.0)), [22, 52, 18, 0, 0, 0, 56]);
    assert!(plain[4].1.matches("wxyz").count() == 2 && plain[5].1.contains("garbage"));
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_delay_ends_with_its_client_and_a_stream_comes_in_pieces(s: Scenario) -> Result {
    let (service, feed) = (s.https_service().await?, Feed::sse());
    service.on("GET", "/").reply(200, &feed).fault(Fault::Delay(Duration::from_secs(3600)));

    let impatient = curl(&s, &service).start().await?;
    service.wait_for_calls(1).await?;
    impatient.stop().await?;
    service.wait_for_request("cancelled", |request| request.cancelled()).await?;

    let reader = curl(&s, &service).arg("-N").start().await?;
    feed.send_event("", "first");
    reader.expect("data: first").await?;
    feed.end();
    assert!(reader.wait().await?.status().success());
    Ok(())
}

#[harness::e2e(requires = ["curl", "python3"], snapshot = "../../../snapshots")]
async fn as_a_proxy_it_answers_for_a_host_with_a_fixed_name(s: Scenario) -> Result {
    let service = s.service().await?;
    service.proxy_for("api.example.invalid").fault(Fault::refuse("no tunnel"));
    service.on("GET", "/user").with_header("host", "api.example.invalid").reply(200, "me");
    let fetch =
        |program| client(&s, program, "https://api.example.invalid/user").envs(service.proxy_env());

    assert!(!fetch("curl").output().await?.status().success());

    for program in ["curl", "python3"] {
        assert_eq!(fetch(program).run().await?.stdout(), "me");
    }
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_tunnel_to_another_host_is_reported_with_its_target(s: Scenario) -> Result {
    let service = s.service().await?;

    let output = client(&s, "curl", "https://other.invalid:8443/")
        .envs(service.proxy_env())
        .output()
        .await?;

    assert!(!output.status().success());
    assert_has(
        &finding(&service, Verdict::Violated, "unexpected-request").await,
        &["`CONNECT other.invalid:8443`"],
    );
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn what_would_prove_nothing_fails_the_test(s: Scenario) -> Result {
    let (clear, distrusted, unseen) =
        (s.https_service().await?, s.https_service().await?, s.https_service().await?);
    clear.on("GET", "/").optional();
    unseen.certificate(Certificate::Expired);

    assert_eq!(get(&clear, "/").await?.status(), 400);
    let _ = client(&s, "curl", &distrusted.url()).output().await?.status();
    distrusted.stop().await?;

    assert_has(
        &finding(&clear, Verdict::Violated, "malformed-request").await,
        &["`GET /` came without TLS"],
    );
    assert_has(
        &finding(&distrusted, Verdict::Unproven, "handshake-failed").await,
        &["trust_env()"],
    );
    assert_has(
        &finding(&unseen, Verdict::Unproven, "unfired-fault").await,
        &["the expired certificate"],
    );
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_client_that_falls_back_to_no_check_fails_the_test(s: Scenario) -> Result {
    let service = s.https_service().await?;
    service.on("GET", "/");
    curl(&s, &service).run().await?;
    service.certificate(Certificate::Expired);

    curl(&s, &service).arg("--insecure").run().await?;

    let said = finding(&service, Verdict::Violated, "bad-certificate-accepted").await;
    assert_has(&said, &["accepted the expired certificate, and sent `GET /`"]);
    Ok(())
}

#[harness::e2e(requires = ["curl", "node"])]
async fn a_client_without_the_authority_proves_nothing(
    s: Scenario,
    #[values("curl", "node")] program: &str,
    #[values(Certificate::Valid, Certificate::Expired, Certificate::WrongHost)] shown: Certificate,
) -> Result {
    let service = s.https_service().await?.certificate(shown);

    assert!(!client(&s, program, &service.url()).output().await?.status().success());

    assert_has(&finding(&service, Verdict::Unproven, "handshake-failed").await, &["trust_env()"]);
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_proxy_takes_no_request_in_the_clear_unless_told_to(s: Scenario) -> Result {
    let service = s.service().await?;
    service.proxy_for("plain.invalid:80");
    service.on("GET", "/").reply(200, "ok");
    let fetch = |url| client(&s, "curl", url).envs(service.proxy_env()).output();

    assert_eq!(fetch("http://plain.invalid/").await?.stdout(), "ok");
    assert!(!fetch("http://other.invalid/").await?.status().success());

    let said = finding(&service, Verdict::Violated, "unexpected-request").await;
    assert_has(&said, &["`GET /` for other.invalid:80, without TLS"]);
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_guard_on_a_tunnel_reads_the_proxys_credentials(s: Scenario) -> Result {
    let service = s.service().await?;
    service.proxy_for("api.invalid").basic("ann", "open-sesame");
    service.mcp("/mcp");
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let post = client(&s, "curl", "https://api.invalid/mcp").envs(service.proxy_env());
    let post = post.args(["--json", ping, "-H", "Accept: application/json, text/event-stream"]);

    assert_has(post.clone().fails(22).await?.stderr(), &["407"]);
    assert_has(post.args(["-U", "ann:open-sesame"]).run().await?.stdout(), &[r#""result":{}"#]);
    Ok(())
}
