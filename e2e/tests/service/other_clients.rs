//! Against curl and reqwest.

use std::time::Duration;

use harness::{Command, Fault, Feed, Response, Result, Scenario, Value, json};

const TOKEN: &str = "curl-5c2e81d9f0";

fn curl(s: &Scenario) -> Command {
    s.command("curl").args(["-q", "--silent", "--noproxy", "*"])
}

fn reqwest() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().build()
}

#[harness::e2e(requires = "curl", snapshot = "../../../snapshots")]
async fn curl_retries_a_lost_reply(s: Scenario) -> Result {
    let service = s.service().await?;
    let pay = service.on("POST", "/pay").bearer(TOKEN).reply(200, "ok").fault(Fault::DropReply);

    let retrying = curl(&s).args(["--retry", "1", "--retry-all-errors", "--oauth2-bearer", TOKEN]);
    let paid = retrying.args(["--data", "amount=5", &(service.url() + "/pay")]).run().await?;

    assert_eq!((paid.stdout(), pay.runs()), ("ok", 2));
    Ok(())
}

#[harness::e2e(requires = "curl")]
#[case::refuse(Fault::refuse("no"), 22, "no")]
#[case::drop_reply(Fault::DropReply, 52, "")]
#[case::truncate(Fault::Truncate(3), 18, "rec")]
#[case::pad(Fault::Pad(2), 0, "receipt  ")]
#[case::duplicate(Fault::Duplicate, 0, "receipt")]
#[case::garbage(Fault::Garbage, 1, "")]
#[case::crash(Fault::Crash, 56, "")]
async fn curl_meets_a_fault(
    s: Scenario,
    #[case] fault: Fault,
    #[case] code: i32,
    #[case] stdout: &str,
) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(200, "receipt").fault(fault);

    let output = curl(&s).args(["--fail-with-body", &service.url()]).output().await?;

    assert_eq!((output.status().code(), output.stdout()), (Some(code), stdout));
    Ok(())
}

#[harness::e2e(requires = "curl")]
async fn curl_uploads_after_100_continue_and_reads_a_stream(s: Scenario) -> Result {
    let (service, feed) = (s.service().await?, Feed::sse());
    let events = feed.clone();
    service.on("PUT", "/up").handle(move |request| {
        events.send_event("size", request.body().len());
        std::future::ready(Ok(Response::new(200, &events)))
    });
    s.write("file", vec![0; 2 << 20])?;

    let upload = curl(&s).args(["--no-buffer", "-T", "file", &(service.url() + "/up")]);
    let upload = upload.start().await?;
    upload.wait_for_line("data: 2097152").await?;
    feed.end();

    assert!(upload.wait().await?.status().success());
    assert_eq!(service.requests()?[0].header("expect"), Some("100-continue"));
    Ok(())
}

#[harness::e2e]
async fn reqwest_meets_each_fault_on_pooled_connections(s: Scenario) -> Result {
    let (service, client) = (s.service().await?, reqwest()?);
    let pay =
        service.on("POST", "/pay").with_json(json!({ "n": 1 })).reply(200, json!({ "ok": 1 }));
    let call = async || {
        let sent = client.post(service.url() + "/pay").json(&json!({ "n": 1 })).send().await?;
        sent.error_for_status()?.json::<Value>().await
    };

    let faults = [
        (Fault::refuse("no"), false),
        (Fault::DropReply, false),
        (Fault::Truncate(3), false),
        (Fault::Pad(9), true),
        (Fault::Duplicate, true),
        (Fault::Garbage, false),
        (Fault::Crash, false),
    ];
    for (fault, survives) in faults {
        assert_eq!(call().await?, json!({ "ok": 1 }));
        pay.fault(fault.clone());
        assert_eq!(call().await.is_ok(), survives, "{fault:?}");
    }

    assert_eq!(pay.runs(), 7 + 5);
    Ok(())
}

#[harness::e2e]
async fn reqwest_cancels_a_delay_by_dropping_its_request(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").fault(Fault::Delay(Duration::from_secs(3600)));

    tokio::select! {
        answer = reqwest()?.get(service.url()).send() => panic!("not delayed: {answer:?}"),
        arrived = service.wait_for_request("any", |_| true) => drop(arrived?),
    }

    assert!(!service.wait_for_request("cancelled", |request| request.cancelled()).await?.ran());
    Ok(())
}
