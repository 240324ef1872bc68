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
    // These scripts leave a refusal uncaught.
    s.command(program).args(words).arg(url).may_crash()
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

#[harness::e2e(requires = "curl")]
async fn a_request_in_the_clear_meets_the_rule_for_its_tunnel(s: Scenario) -> Result {
    let service = s.service().await?;
    let proxy = service.proxy_for("plain.invalid:80").basic("ann", "open-sesame");
    proxy.times(2).fault(Fault::refuse("busy"));
    let route = service.on("GET", "/").reply(200, "ok");
    let fetch = s.command("curl").args(["-sw%{http_code}", "http://plain.invalid/"]);
    let fetch = fetch.envs(service.proxy_env());
    let known = fetch.clone().args(["-U", "ann:open-sesame"]);

    assert_has(fetch.run().await?.stdout(), &["407"]);
    assert_eq!(known.clone().run().await?.stdout(), "busy503");
    assert_eq!((known.run().await?.stdout(), route.runs()), ("ok200", 1));
    Ok(())
}

#[harness::e2e]
async fn a_request_for_a_secure_address_cannot_come_in_the_clear(
    s: Scenario,
    #[values("http://api.invalid:443/", "https://api.invalid/")] address: &str,
) -> Result {
    let service = s.service().await?;
    service.proxy_for("api.invalid").optional();
    service.on("GET", "/").optional();

    assert_eq!(get(&service, address).await?.status(), 400);

    assert_has(&finding(&service, Verdict::Violated, "malformed-request").await, &["without TLS"]);
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_credential_belongs_to_one_host(
    s: Scenario,
    #[values(false, true)] names_its_host: bool,
    #[values("--location", "--location-trusted")] follow: &str,
) -> Result {
    let service = s.service().await?;
    service.proxy_for("api.invalid");
    service.proxy_for("cdn.invalid");
    let moved = harness::Response::new(302, "").header("location", "https://cdn.invalid/blob");
    let route = service.on("GET", "/file").bearer("tok-4f1c9a7be2").answer(moved);
    if names_its_host {
        route.with_header("host", "api.invalid");
    }
    service.on("GET", "/blob").reply(200, "ok");

    let curl = client(&s, "curl", "https://api.invalid/file").envs(service.proxy_env());
    curl.args([follow, "-H", "Authorization: Bearer tok-4f1c9a7be2"]).run().await?;

    if follow == "--location-trusted" {
        let said = finding(&service, Verdict::Violated, "misdirected-credential").await;
        assert_has(&said, &["`GET /blob` took a credential for api.invalid to cdn.invalid"]);
    }
    let evidence = s.finish().await?;
    assert_eq!(evidence.stable()["fixtures"][0]["requests"][3]["headers"]["host"], "cdn.invalid");
    Ok(())
}

#[harness::e2e(requires = "curl")]
#[case::no_common_cipher(&["--tls-max", "1.2", "--ciphers", "ECDHE-RSA-AES128-GCM-SHA256"])]
#[case::no_common_curve(&["--curves", "P-521"])]
async fn a_handshake_that_fails_before_the_certificate_has_not_shown_it(
    s: Scenario,
    #[case] options: &[&str],
) -> Result {
    let service = s.https_service().await?;
    service.on("GET", "/");
    curl(&s, &service).run().await?;
    service.certificate(Certificate::Expired);

    assert_eq!(curl(&s, &service).args(options).output().await?.status().code(), Some(35));

    assert_has(&finding(&service, Verdict::Unproven, "unfired-fault").await, &["expired"]);
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_bad_certificate_must_be_shown_each_time_that_it_is_asked_for(s: Scenario) -> Result {
    let service = s.https_service().await?.certificate(Certificate::Expired);
    service.certificate(Certificate::Valid).on("GET", "/");
    curl(&s, &service).run().await?;
    service.certificate(Certificate::Expired);

    assert!(!curl(&s, &service).output().await?.status().success());

    finding(&service, Verdict::Unproven, "unfired-fault").await;
    Ok(())
}
