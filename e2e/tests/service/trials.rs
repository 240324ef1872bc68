//! Long runs.

use harness::{Result, Scenario, Service, Verdict};
use tokio::io::AsyncWriteExt;

use crate::assert_has;
use crate::client::{get, open, request, rest};

/// Sends requests on one connection without waiting, and counts the answers that are 200.
async fn flood(service: &Service, count: usize, path: impl Fn(usize) -> String) -> Result<usize> {
    let requests = (1..count).map(|index| format!("GET {} HTTP/1.1\r\n\r\n", path(index)));
    let requests = requests.collect::<String>() + &request(&format!("GET {}", path(0)), &[], "");
    let (mut from, mut to) = open(service, "").await?.into_split();
    let mut answers = Vec::new();
    tokio::try_join!(to.write_all(requests.as_bytes()), tokio::io::copy(&mut from, &mut answers))?;
    Ok(String::from_utf8(answers)?.matches("HTTP/1.1 200 OK").count())
}

#[harness::e2e(timeout = "300s")]
async fn a_route_serves_100_000_requests_with_a_bounded_journal(s: Scenario) -> Result {
    let service = s.service().await?;
    let (first, busy) = (service.on("GET", "/first"), service.on("GET", "/busy").reply(200, "ok"));
    service.on("GET", "/last");

    get(&service, "/first").await?;
    assert_eq!(flood(&service, 100_000, |_| "/busy".into()).await?, 100_000);
    get(&service, "/last").await?;

    assert_eq!((busy.runs(), first.requests()?.len()), (100_000, 1));
    let gap = busy.requests().unwrap_err();
    assert_eq!(gap.verdict(), Verdict::Unproven);
    assert_has(&gap.to_string(), &["kept 10000 of 100002"]);
    let missed = service.wait_for_request("last", |request| request.path() == "/last").await;
    assert_has(&missed.unwrap_err().to_string(), &["the journal is full"]);
    let lines = harness::json!([
        { "request": "GET /first", "status": 200 },
        { "request": "GET /busy", "status": 200 },
        { "request": "GET /last", "status": 200 },
    ]);
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["requests"], lines);
    Ok(())
}

#[harness::e2e]
async fn the_stable_form_does_not_list_a_flood_of_different_requests(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/{n}");

    assert_eq!(flood(&service, 1001, |index| format!("/{index}")).await?, 1001);

    assert_eq!(s.finish().await?.stable()["fixtures"][0]["requests"], "[too many]");
    Ok(())
}

#[harness::e2e]
async fn every_lost_reply_has_its_work_in_the_journal_before_the_client_knows(
    s: Scenario,
) -> Result {
    let service = s.service().await?;
    let pay = service.on("POST", "/pay").fault(harness::Fault::DropReply.always());
    pay.handle(|_| async { Ok(harness::Response::new(200, "ok")) });

    for round in 1..=500 {
        assert_eq!(rest(open(&service, request("POST /pay", &[], "")).await?).await?.text(), "");
        assert_eq!(pay.runs(), round);
    }
    Ok(())
}
