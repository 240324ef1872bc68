//! A service under another host's name.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};

use e2e::{assert_says, failure_of, sh};
use harness::{ErrorKind, Result, Scenario};

const TOKEN: &str = "top-secret-token";
const WITH_TOKEN: &str = "authorization: Bearer top-secret-token\r\n";

/// The whole response to a request with these further lines in its head.
fn send(target: &str, request: &str, lines: &str) -> std::io::Result<String> {
    send_for(target.trim_end_matches(":80"), target, request, lines)
}

fn send_for(host: &str, target: &str, request: &str, lines: &str) -> std::io::Result<String> {
    let (mut stream, mut response) = (TcpStream::connect(target)?, String::new());
    write!(stream, "{request} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n{lines}\r\n")?;
    stream.read_to_string(&mut response).map(|_| response)
}

fn get(target: &str) -> std::io::Result<String> {
    Ok(send(target, "GET /", "")?.rsplit('\n').next().unwrap_or_default().into())
}

#[harness::e2e(isolated, snapshot = "../../../snapshots")]
async fn services_share_a_port_with_each_other_and_with_the_subject(s: Scenario) -> Result {
    let _subject = TcpListener::bind("0.0.0.0:80")?;
    let (one, many) = (s.service().await?, s.service().await?);
    one.serve_as("one.invalid")?.on("GET", "/").reply(200, "one");
    many.serve_as("Two.invalid")?.serve_as("one.invalid:8080")?.serve_as("192.0.2.7")?;
    many.on("GET", "/").with_header("host", "two.invalid").reply(200, "two");
    many.on("GET", "/").reply(200, "many");

    assert_eq!(get("one.invalid:80")?, "one");
    assert_eq!(get("two.invalid:80")?, "two");
    assert_eq!(get("one.invalid:8080")?, "many");
    assert_eq!(get("192.0.2.7:80")?, "many");

    s.outside()?.expect("two.invalid:8080");
    assert!(get("two.invalid:8080").is_err());
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_stopped_service_refuses_under_its_names_too(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("early.invalid")?;
    service.on("GET", "/").reply(200, "up");

    service.stop().await?;
    service.serve_as("late.invalid")?;
    assert!(get("early.invalid:80").is_err() && get("late.invalid:80").is_err());

    service.start().await?;
    assert_eq!([get("early.invalid:80")?, get("late.invalid:80")?], ["up", "up"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_large_upload_is_no_flood_and_polls_share_a_line(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("store.invalid")?;
    service.on("PUT", "/");
    let poll = service.on("POST", "/poll");

    let client = reqwest::Client::builder().no_proxy().build()?;
    client.put("http://store.invalid").body(vec![0; 15 << 20]).send().await?.error_for_status()?;
    s.eventually("three polls", || async {
        send("store.invalid:80", "POST /poll", "")?;
        Ok(poll.runs() == 3)
    })
    .await?;

    let evidence = s.finish().await?;
    assert_eq!(evidence.stable()["fixtures"][0]["requests"].as_array().map(Vec::len), Some(2));
    Ok(())
}

#[harness::e2e(isolated)]
async fn credentials_and_tls_are_judged_as_under_a_proxy(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("api.invalid:80")?.serve_as("cdn.invalid:80")?;
    service.serve_as("api.invalid:443")?.on("GET", "/").bearer(TOKEN);

    for target in ["api.invalid:80", "cdn.invalid:80"] {
        send(target, "GET /", WITH_TOKEN)?;
    }
    assert_says(send("api.invalid:443", "GET /", "")?, "came without TLS");

    assert_eq!(service.finish().await.reasons(), ["misdirected-credential", "malformed-request"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_credential_may_go_in_the_clear_only_to_a_port_that_the_test_names(
    s: Scenario,
) -> Result {
    let (unsaid, said) = (s.service().await?, s.service().await?);
    unsaid.serve_as("api.invalid")?.on("GET", "/").bearer(TOKEN);
    said.serve_as("old.invalid:80")?.serve_as("old.invalid:443")?.on("GET", "/").bearer(TOKEN);

    assert_says(send("api.invalid:80", "GET /", "")?, "401");
    for target in ["api.invalid:80", "old.invalid:80"] {
        assert_says(send(target, "GET /", WITH_TOKEN)?, "200");
    }

    assert_eq!(unsaid.finish().await.reasons(), ["insecure-request"]);
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn spills_a_credential(s: Scenario) -> Result {
    s.service().await?.serve_as("api.invalid")?.on("GET", "/user").bearer(TOKEN);
    s.service().await?.serve_as("cdn.invalid:80")?.on("GET", "/file");

    send("cdn.invalid:80", "GET /file", WITH_TOKEN)?;
    send("api.invalid:80", "GET /user", WITH_TOKEN)?;
    send_for("other.invalid", "cdn.invalid:80", "GET /file", "")?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_report_says_where_a_request_went_wrong(s: Scenario) -> Result {
    let report = failure_of(&s, "serve_as::spills_a_credential").await?;

    assert_says(&report, "`GET /file` took a credential for api.invalid to cdn.invalid");
    assert_says(&report, "`GET /user` took a credential to api.invalid without TLS");
    assert_says(&report, r#"`serve_as("api.invalid:80")` in place of"#);
    assert_says(&report, r#"came to cdn.invalid, but asked for the host "other.invalid""#);
    assert!(!report.contains(TOKEN), "{report}");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_credential_belongs_to_one_name_across_services(s: Scenario) -> Result {
    let (api, admin, cdn) = (s.service().await?, s.service().await?, s.service().await?);
    api.serve_as("api.invalid:80")?.on("GET", "/").bearer(TOKEN);
    admin.serve_as("api.invalid:8080")?.on("GET", "/");
    cdn.serve_as("cdn.invalid:80")?.on("GET", "/");

    for target in ["api.invalid:80", "api.invalid:8080", "cdn.invalid:80"] {
        send(target, "GET /", WITH_TOKEN)?;
    }

    assert_eq!(cdn.finish().await.reasons(), ["misdirected-credential"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_name_answers_for_itself_and_for_hosts_that_a_rule_names(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("api.invalid")?;
    service.on("GET", "/").with_header("host", "front.invalid");
    service.on("GET", "/");
    let address = "api.invalid:80".to_socket_addrs()?.next().ok_or("it has no address")?;
    let ask_for = |host: &str| send_for(host, "api.invalid:80", "GET /", "");

    for host in ["API.invalid.:80", &address.to_string(), "front.invalid"] {
        assert_says(ask_for(host)?, "200 OK");
    }
    assert_says(ask_for("other.invalid")?, "400 Bad Request");

    assert_eq!(service.finish().await.reasons(), ["malformed-request"]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_proxy_can_have_a_served_name(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("proxy.invalid:3128")?;
    service.proxy_for("api.invalid:80");
    service.on("GET", "/");

    let response = send_for("api.invalid", "proxy.invalid:3128", "GET http://api.invalid/", "")?;

    assert_says(response, "200 OK");
    Ok(())
}

#[harness::e2e(isolated)]
async fn trust_gives_way_to_the_tests_own_variables(s: Scenario) -> Result {
    s.env("PIP_CERT", "mine");
    let echo = sh(&s, "echo $PIP_CERT $NODE_EXTRA_CA_CERTS");

    s.service().await?.serve_as("api.invalid")?;

    assert_eq!(s.normalize(echo.run().await?.stdout()), "mine [ca-file]\n");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_name_that_cannot_be_served_is_refused(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("taken.invalid")?;
    for (name, why) in [
        ("TAKEN.invalid:80", "its port 80 is served already"),
        ("https://api.invalid", "no scheme or path"),
        ("*.invalid", "a call of its own"),
        ("localhost", "every host's own"),
        ("127.0.0.1", "the test's own network"),
        ("2001:db8::1", "only a name or an IPv4 address"),
        ("api.invalid:0", "from 1 to 65535"),
        ("api..invalid", "between its dots"),
        ("bücher.invalid", "only ASCII"),
        ("", "between its dots"),
    ] {
        let refusal = service.serve_as(name).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Refused);
        assert_says(refusal, why);
    }
    Ok(())
}

#[harness::e2e(isolated)]
async fn every_host_reaches_it_and_none_shares_its_name(s: Scenario) -> Result {
    let service = s.service().await?.serve_as("before.invalid")?;
    let host = s.host("db")?;
    service.serve_as("after.invalid")?.on("GET", "/").reply(200, "up");

    for target in ["before.invalid:80", "after.invalid:80"] {
        assert_eq!(host.run_blocking(move || get(target))?, "up");
    }
    assert_says(service.serve_as("db").unwrap_err(), "the name of a host");
    assert_says(s.host("after.invalid").unwrap_err(), "a service has that name");
    Ok(())
}

#[harness::e2e]
async fn it_needs_an_isolated_test(s: Scenario) -> Result {
    let refusal = s.service().await?.serve_as("api.invalid").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    assert_says(refusal, "#[harness::e2e(isolated)]");
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn falls_back_on_http(s: Scenario) -> Result {
    s.https_service().await?.serve_as("api.invalid")?;
    assert!(get("api.invalid:80").is_err());
    Ok(())
}

#[harness::e2e(isolated)]
async fn an_https_service_leaves_port_80_outside(s: Scenario) -> Result {
    let report = failure_of(&s, "serve_as::falls_back_on_http").await?;
    assert_says(report, "tried to connect to api.invalid:80");
    Ok(())
}

#[cfg(feature = "programs")]
mod programs {
    use harness::http::Certificate;
    use harness::{Command, Result, Scenario, json};

    const PYTHON: &str =
        "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())";
    const NODE: &str = "fetch(process.argv[1]).then(it => it.text()).then(console.log)";

    /// Asks for the key `answer` in version 2 of etcd's API, which is plain HTTP.
    fn client(s: &Scenario, program: &str, origin: &str) -> Command {
        let (command, url) = (s.command(program), format!("{origin}/v2/keys/answer"));
        match program {
            "curl" => command.args(["-sS", &url]),
            "python3" => command.args(["-c", PYTHON, &url]),
            "node" => command.args(["-e", NODE, &url]),
            _ => command.env("ETCDCTL_API", "2").args([
                "--no-sync",
                "--endpoints",
                origin,
                "get",
                "answer",
            ]),
        }
    }

    #[harness::e2e(isolated, requires = ["curl", "node", "python3", "etcdctl"], timeout = "5m")]
    async fn stock_clients_need_no_setting(
        s: Scenario,
        #[values("curl", "node", "python3", "etcdctl")] program: &str,
    ) -> Result {
        let service = s.service().await?.serve_as("api.example.invalid")?;
        let key = service.on("GET", "/v2/keys/answer");
        key.reply(200, json!({ "node": { "value": "forty-two" } }));

        for origin in ["http://api.example.invalid", "https://api.example.invalid"] {
            e2e::assert_says(client(&s, program, origin).run().await?.stdout(), "forty-two");
        }
        assert_eq!(key.runs(), 2);
        Ok(())
    }

    #[harness::e2e(isolated, requires = ["curl", "etcdctl"])]
    async fn the_systems_bundle_is_enough_for_some(
        s: Scenario,
        #[values("curl", "etcdctl")] program: &str,
    ) -> Result {
        let service = s.service().await?.serve_as("api.invalid:8443")?;
        service.on("GET", "/v2/keys/answer").reply(200, json!({ "node": {} }));
        let mut client = client(&s, program, "https://api.invalid:8443").unprivileged();
        for (name, _) in service.trust_env() {
            client = client.env_remove(name);
        }

        client.clone().run().await?;

        service.certificate(Certificate::WrongHost);
        assert!(!client.output().await?.status().success());
        Ok(())
    }

    #[harness::e2e(isolated, requires = "curl")]
    async fn the_evidence_has_each_scheme(s: Scenario) -> Result {
        let service = s.service().await?.serve_as("api.invalid:8443")?;
        service.on("GET", "/");

        let urls = ["https://api.invalid:8443", "http://api.invalid:8443"];
        for url in urls {
            s.command("curl").args(["-sSf", url]).run().await?;
        }

        let line = |scheme| json!({ "request": "GET /", "scheme": scheme, "status": 200 });
        let evidence = s.finish().await?;
        assert_eq!(
            evidence.stable()["fixtures"][0]["requests"],
            json!([line("https"), line("http")])
        );
        Ok(())
    }

    #[harness::e2e(isolated, requires = "curl")]
    async fn a_fallback_to_http_after_a_bad_certificate_fails(s: Scenario) -> Result {
        let secure = s.https_service().await?.serve_as("api.invalid")?;
        let plain = s.service().await?.serve_as("api.invalid:80")?.serve_as("other.invalid")?;
        secure.on("GET", "/");
        plain.on("GET", "/");
        let curl = |url| s.command("curl").args(["-sSf", url]);
        curl("https://api.invalid").run().await?;

        secure.certificate(Certificate::Expired);
        curl("https://api.invalid").fails(60).await?;
        curl("http://api.invalid").run().await?;
        assert_eq!(plain.finish().await.reasons(), ["insecure-request"]);

        curl("http://other.invalid").run().await?;
        secure.certificate(Certificate::Valid);
        curl("http://api.invalid").run().await?;
        Ok(())
    }

    #[cfg(feature = "slow")]
    #[harness::e2e(isolated, requires = ["java", "keytool"], timeout = "5m")]
    async fn java_needs_a_store_for_https(s: Scenario) -> Result {
        let program = "class Get { public static void main(String[] words) throws Exception {
            new java.net.URI(words[0]).toURL().openStream().transferTo(System.out); } }";
        s.write("Get.java", program)?;
        let service = s.service().await?.serve_as("api.invalid")?;
        service.on("GET", "/").reply(200, "hello");
        let keytool =
            s.command("keytool").args(["-importcert", "-noprompt", "-file"]).arg(service.ca_file());
        keytool.args(["-keystore", "trust.p12", "-storepass", "changeit"]).run().await?;
        let store =
            ["-Djavax.net.ssl.trustStore=trust.p12", "-Djavax.net.ssl.trustStorePassword=changeit"];
        let get = |options: &[&str], url| s.command("java").args(options).args(["Get.java", url]);

        assert_eq!(get(&[], "http://api.invalid").run().await?.stdout(), "hello");
        assert_eq!(get(&store, "https://api.invalid").run().await?.stdout(), "hello");
        get(&[], "https://api.invalid").may_crash().fails(1).await?;

        assert_eq!(service.finish().await.reasons(), ["handshake-failed"]);
        Ok(())
    }
}
