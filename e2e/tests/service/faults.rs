//! Each fault, as a client sees it and as the journal has it.

use std::io::ErrorKind;
use std::time::Duration;

use harness::{Fault, Gate, Response, Result, Route, Scenario, Service, Verdict, json};

use crate::client::{get, open, post, request, rest};
use crate::{assert_has, finding};

const HOUR: Duration = Duration::from_secs(3600);

/// The same answer, `receipt`, from each kind of route.
fn pay(service: &Service, kind: &str) -> Route {
    let route = service.on("POST", "/pay");
    match kind {
        "fixed" => route.reply(200, "receipt"),
        _ => route.handle(|_| async { Ok(Response::new(200, "receipt")) }),
    }
}

#[harness::e2e]
async fn a_spoiled_reply_still_does_the_work(
    s: Scenario,
    #[values("fixed", "handler")] kind: &str,
) -> Result {
    let service = s.service().await?;
    let pay = pay(&service, kind).fault(Fault::DropReply).fault(Fault::Garbage);
    pay.fault(Fault::Truncate(3)).fault(Fault::Truncate(0)).fault(Fault::Pad(2));
    pay.fault(Fault::Duplicate);
    let call = || post(&service, "/pay", "");

    assert_eq!(call().await?.text(), "");
    assert_eq!(call().await?.0, b"\xff\xfe\x00garbage{{\x80\n");
    for (body, length) in [("rec", "7"), ("", "7"), ("receipt  ", "9")] {
        let wire = call().await?;
        assert_eq!(
            (wire.body(), wire.header("content-length")),
            (body.into(), Some(length.into()))
        );
    }
    let (twice, once) = (call().await?.text(), call().await?.text());
    assert!(once.ends_with("\r\n\r\nreceipt"), "{once}");
    assert_eq!(twice.matches("HTTP/1.1 200 OK").count(), 2, "{twice}");
    assert_eq!(twice.matches("\r\n\r\nreceipt").count(), 2, "{twice}");

    assert_eq!(pay.runs(), 7);
    assert!(pay.requests()?.iter().all(|request| request.ran() && request.status() == Some(200)));
    Ok(())
}

#[harness::e2e]
async fn a_refusal_or_a_crash_does_no_work(s: Scenario) -> Result {
    let service = s.service().await?;
    let pay = service.on("POST", "/pay").reply(200, "first").then().reply(200, "later");
    pay.fault(Fault::refuse("closed today")).fault(Fault::Crash);

    let refused = post(&service, "/pay", "").await?;
    assert_eq!((refused.status(), refused.body().as_str()), (503, "closed today"));
    assert_eq!(post(&service, "/pay", "").await.unwrap_err().kind(), ErrorKind::ConnectionReset);

    assert_eq!(pay.runs(), 0);
    assert_eq!(post(&service, "/pay", "").await?.body(), "first");
    Ok(())
}

#[harness::e2e]
async fn a_large_body_is_cut_at_the_exact_byte(s: Scenario) -> Result {
    let service = s.service().await?;
    let big = service.on("GET", "/big").reply(200, vec![b'x'; 8 << 20]);
    big.fault(Fault::Truncate((6 << 20) + 1)).fault(Fault::Pad(100_000));

    for size in [(6 << 20) + 1, (8 << 20) + 100_000] {
        let wire = get(&service, "/big").await?.0;
        let head = wire.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4;
        assert_eq!(wire.len() - head, size);
    }
    Ok(())
}

#[harness::e2e]
async fn a_fault_that_changes_nothing_is_unproven(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/short").reply(200, "ok").fault(Fault::Truncate(2));
    service.on("GET", "/none").reply(204, "").fault(Fault::Pad(2));

    get(&service, "/short").await?;
    get(&service, "/none").await?;

    let report = finding(&service, Verdict::Unproven, "unfired-fault").await;
    assert_has(&report, &["`GET /short`", "only 2 bytes", "`GET /none`", "has no body"]);
    Ok(())
}

#[harness::e2e]
async fn a_delay_hits_the_nth_call_and_ends_when_its_client_leaves(s: Scenario) -> Result {
    let service = s.service().await?;
    let pay = pay(&service, "handler").fault(Fault::Delay(HOUR).after(1));
    pay.fault(Fault::Delay(Duration::from_millis(1)));

    post(&service, "/pay", "1").await?;
    let impatient = open(&service, request("POST /pay", &[], "2")).await?;
    service.wait_for_request("delayed", |request| request.fault() == Some("delay")).await?;
    assert_eq!(post(&service, "/pay", "3").await?.body(), "receipt");
    drop(impatient);

    let cancelled = service.wait_for_request("cancelled", |request| request.cancelled()).await?;
    assert_eq!((cancelled.text().as_str(), cancelled.ran(), pay.runs()), ("2", false, 2));
    Ok(())
}

#[harness::e2e]
async fn a_gate_holds_a_call_even_past_its_client(s: Scenario) -> Result {
    let (service, gate) = (s.service().await?, Gate::new());
    let pay = pay(&service, "handler").name("pay").fault(Fault::Hold(gate.clone()).times(2));

    let patient = open(&service, request("POST /pay", &[], "")).await?;
    gate.wait_for_call().await?;
    drop(open(&service, request("POST /pay", &[], "gone")).await?);
    service.wait_for_request("the second", |request| request.text() == "gone").await?;
    assert_eq!(pay.runs(), 0);
    s.mark("open");
    gate.open();

    assert_eq!(rest(patient).await?.body(), "receipt");
    pay.wait_for_runs(2).await?;
    s.assert_order("pay.request#2", "open")?;
    s.assert_order("open", "pay.done#1")?;
    Ok(())
}

#[harness::e2e]
async fn a_client_that_leaves_neither_undoes_nor_hides_the_work(s: Scenario) -> Result {
    let (service, midway) = (s.service().await?, Gate::new());
    let (gate, scenario) = (midway.clone(), s.clone());
    let pay = service.on("POST", "/pay").handle(move |_| {
        let (gate, s) = (gate.clone(), scenario.clone());
        async move {
            gate.pass().await;
            s.write("ledger", "paid")?;
            Ok(Response::new(201, json!({})))
        }
    });

    let client = open(&service, request("POST /pay", &[], "")).await?;
    midway.wait_for_call().await?;
    client.set_zero_linger()?;
    drop(client);
    midway.open();

    pay.wait_for_runs(1).await?;
    assert_eq!(std::fs::read_to_string(s.dir().join("ledger"))?, "paid");
    assert_eq!(pay.requests()?[0].status(), Some(201));
    Ok(())
}
