//! The dates and the certificates of a fake service, as curl and others meet them on a clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use e2e::assert_says;
use harness::http::Certificate;
use harness::{Command, Ready, Result, Scenario, Service, Verdict};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn new_year(year: u32) -> SystemTime {
    UNIX_EPOCH + DAY * ((year - 1970) * 365 + (year - 1969) / 4)
}

fn curl_off_the_clock(s: &Scenario, service: &Service, path: &str) -> Command {
    s.command("curl").args(["-sS", &(service.url() + path)]).envs(service.trust_env()).off_clock()
}

fn curl(s: &Scenario, service: &Service, path: &str) -> Command {
    curl_off_the_clock(s, service, path).on_clock(&s.clock())
}

async fn https(s: &Scenario) -> Result<Service> {
    let service = s.https_service().await?;
    service.on("GET", "/").reply(200, "ok");
    Ok(service)
}

/// What a curl that runs `skew` seconds ahead prints: the body, or its exit code.
async fn fetch_with_skew(s: &Scenario, service: &Service, skew: f64) -> Result<String> {
    let script = e2e::sh(s, "echo up; read go; curl -s $1 || printf $?").arg(service.url());
    let script = script.envs(service.trust_env()).on_clock(&s.clock());
    let client = script.ready(Ready::line("up")).start().await?;
    s.clock().skew(&client, skew).await?;
    client.write_stdin("\n").await?;
    Ok(client.wait().await?.stdout().replace("up\n", ""))
}

async fn header(curl: Command, name: &str) -> Result<String> {
    let printed = curl.args(["-o", "/dev/null", "-w", &format!("%header{{{name}}}")]).run().await?;
    Ok(printed.stdout().into())
}

async fn finding(service: &Service, verdict: Verdict, reason: &str) -> String {
    let report = service.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (verdict, vec![reason]), "{report}");
    report.to_string()
}

#[harness::e2e(requires = "curl")]
async fn the_date_of_a_response_is_the_clocks(s: Scenario) -> Result {
    let (service, clock) = (https(&s).await?, s.clock());

    clock.set(new_year(2000)).await?;
    assert_says(header(curl(&s, &service, "/"), "date").await?, "Sat, 01 Jan 2000 00:0");
    clock.jump(DAY).await?;
    let date = header(curl(&s, &service, "/"), "date").await?;

    assert_says(&date, "Sun, 02 Jan 2000 00:0");
    assert_eq!(s.normalize(date), "[date]");
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn a_served_file_is_dated_by_the_clock(
    s: Scenario,
    #[values(2000, 2040)] year: u32,
) -> Result {
    for (name, year) in [("public/past", 1990), ("public/future", 2100)] {
        s.write(name, "")?;
        s.set_modified(name, new_year(year))?;
    }
    let (service, clock) = (s.https_service().await?, s.clock());
    service.serve_folder("/", "public");
    let date_of = |path| header(curl(&s, &service, path), "last-modified");
    clock.set(new_year(year)).await?;
    s.write("public/new", "1")?;
    s.command("true").on_clock(&clock).run().await?;
    clock.jump(DAY / 24).await?;

    let first = date_of("/new").await?;
    assert_says(&first, &format!("01 Jan {year} 00:0"));
    assert_says(date_of("/past").await?, "01 Jan 1990 00:00:00");
    assert_says(date_of("/future").await?, &format!("01 Jan {year} 01:0"));

    clock.jump(DAY).await?;
    let if_newer = curl(&s, &service, "/new").args(["-w", "%{http_code}", "--time-cond", &first]);
    assert_eq!(if_newer.clone().run().await?.stdout(), "304");
    s.write("public/new", "2")?;
    assert_eq!(if_newer.run().await?.stdout(), "2200");
    assert_says(date_of("/new").await?, &format!("02 Jan {year} 01:0"));

    clock.set(new_year(1995)).await?;
    assert_says(date_of("/new").await?, "01 Jan 1995 00:0");
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn certificates_suit_every_date_and_skew(s: Scenario) -> Result {
    let service = https(&s).await?;
    // The authority and the certificate are older than the clock.
    curl_off_the_clock(&s, &service, "/").run().await?;

    for year in [2000, 2040] {
        s.clock().set(new_year(year)).await?;
        for (certificate, printed) in [(Certificate::Expired, "60"), (Certificate::Valid, "ok")] {
            service.certificate(certificate);
            for years in [-10.0, 10.0] {
                let skew = years * YEAR.as_secs_f64();
                assert_eq!(fetch_with_skew(&s, &service, skew).await?, printed, "in {year}");
            }
        }
        assert_eq!(curl_off_the_clock(&s, &service, "/").run().await?.stdout(), "ok");
    }
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn curl_refuses_a_certificate_a_year_on_until_it_is_renewed(s: Scenario) -> Result {
    let clock = s.clock();
    let service = https(&s).await?.certificate_until(clock.now() + YEAR);
    curl(&s, &service, "/").run().await?;

    assert_eq!(curl(&s, &service, "/").run().await?.stdout(), "ok");
    clock.jump(YEAR - MINUTE).await?;
    assert_eq!(curl(&s, &service, "/").run().await?.stdout(), "ok");
    clock.jump(2 * MINUTE).await?;
    assert_says(curl(&s, &service, "/").fails(60).await?.stderr(), "certificate has expired");

    service.certificate_until(clock.now() + YEAR);
    assert_eq!(curl(&s, &service, "/").run().await?.stdout(), "ok");
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn each_client_judges_an_end_by_its_own_skew(s: Scenario) -> Result {
    let (clock, two_days) = (s.clock(), 2.0 * DAY.as_secs_f64());
    let service = https(&s).await?.certificate_until(clock.now() + DAY);

    assert_eq!(fetch_with_skew(&s, &service, two_days).await?, "60");
    clock.jump(2 * DAY).await?;
    assert_eq!(fetch_with_skew(&s, &service, -two_days).await?, "ok");
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn only_the_skewed_client_is_blamed_for_accepting(s: Scenario) -> Result {
    let clock = s.clock();
    let (good, bad, hidden) = (https(&s).await?, https(&s).await?, https(&s).await?);
    let script = e2e::sh(&s, "while read url; do curl -sk $url; echo; done");
    let client = script.on_clock(&clock).start().await?;
    clock.skew(&client, 2.0 * DAY.as_secs_f64()).await?;
    for service in [&good, &bad, &hidden] {
        service.certificate_until(clock.now() + DAY);
    }

    curl(&s, &good, "/").run().await?;
    for port in [bad.port(), s.proxy(hidden.port()).await?.port()] {
        client.write_stdin(format!("https://{}\n", port.addr())).await?;
        client.expect("ok").await?;
    }

    finding(&bad, Verdict::Violated, "bad-certificate-accepted").await;
    let said = finding(&good, Verdict::Unproven, "unfired-fault").await;
    assert_says(said, "the certificate never expired");
    let said =
        finding(&hidden.certificate(Certificate::Valid), Verdict::Unproven, "blind-spot").await;
    assert_says(said, "cannot tell whether the certificate had expired");
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn what_happens_after_the_end_is_judged(s: Scenario) -> Result {
    let (clock, careless, unasked) = (s.clock(), https(&s).await?, https(&s).await?);
    for service in [&careless, &unasked] {
        service.certificate_until(clock.now() + DAY);
        curl(&s, service, "/").run().await?;
    }
    clock.jump(YEAR).await?;

    curl(&s, &careless, "/").arg("--insecure").run().await?;

    let said = finding(&careless, Verdict::Violated, "bad-certificate-accepted").await;
    assert_says(&said, "accepted the expired certificate");
    assert_says(&said, "`.on_clock(&clock)`");
    let said = finding(&unasked, Verdict::Unproven, "unfired-fault").await;
    assert_says(said, "no client was shown the expired certificate");
    Ok(())
}

#[harness::e2e(requires = ["curl", "python3"])]
async fn the_help_for_a_refusal_has_its_real_cause(s: Scenario) -> Result {
    s.clock().set(SystemTime::now() - YEAR).await?;
    let dated = https(&s).await?.certificate_until(s.clock().now() + DAY);
    let other = https(&s).await?;
    for service in [&dated, &other] {
        curl(&s, service, "/").run().await?;
    }

    // This client is a year ahead of the test.
    curl_off_the_clock(&s, &dated, "/").fails(60).await?;
    dated.certificate(Certificate::Valid);
    let only_h2 = "import socket, ssl, sys; context = ssl.create_default_context()
context.set_alpn_protocols(['h2'])
try: context.wrap_socket(socket.create_connection(('127.0.0.1', sys.argv[1])), server_hostname='localhost')
except ssl.SSLError: pass";
    s.command("python3").args(["-c", only_h2, &other.port().to_string()]).run().await?;

    for (service, cause) in [(dated, "the client's date is later"), (other, "speaks HTTP/1.x")] {
        let said = finding(&service, Verdict::Unproven, "handshake-failed").await;
        assert!(said.contains(cause) && !said.contains("trust_env"), "{said}");
    }
    Ok(())
}
