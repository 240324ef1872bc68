//! Clients that send too much, send nonsense, or stall.

use std::time::Duration;

use harness::{Fault, Feed, Gate, Result, Scenario, Verdict};

use crate::client::{get, open, post, request, rest, send, until};
use crate::{assert_has, finding};

#[harness::e2e]
async fn an_oversized_body_is_refused_before_it_is_sent(s: Scenario) -> Result {
    let service = s.service().await?;
    let upload = service.on("POST", "/").optional();

    let head = format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", (16 << 20) + 1);
    let refused = rest(open(&service, head).await?).await?;

    assert_eq!((refused.status(), upload.runs()), (413, 0));
    assert_has(&refused.body(), &["more than 16777216 bytes"]);
    assert_eq!(service.requests()?[0].status(), Some(413));
    assert_has(&finding(&service, Verdict::Unproven, "oversized-request").await, &["body_limit"]);
    Ok(())
}

#[harness::e2e]
async fn the_body_limit_is_exact_however_the_body_comes(s: Scenario) -> Result {
    let service = s.service().await?;
    service.body_limit(4).on("POST", "/");
    let chunked = "POST / HTTP/1.1\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n";
    let status = async |chunks: &str| {
        Result::<u16>::Ok(rest(open(&service, format!("{chunked}{chunks}")).await?).await?.status())
    };

    assert_eq!(post(&service, "/", "1234").await?.status(), 200);
    assert_eq!(post(&service, "/", "12345").await?.status(), 413);
    assert_eq!(post(&service, "/", "x".repeat(8 << 20)).await?.status(), 413);
    assert_eq!(status("2\r\n12\r\n2\r\n34\r\n0\r\n\r\n").await?, 200);
    assert_eq!(status("2\r\n12\r\n3\r\n345\r\n").await?, 413);

    finding(&service, Verdict::Unproven, "oversized-request").await;
    Ok(())
}

#[harness::e2e]
async fn an_oversized_head_is_refused(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/");
    let long = |bytes| format!("x-long: {}", "x".repeat(bytes));

    assert_eq!(send(&service, "GET /", &[&long(60 << 10)], "").await?.status(), 200);
    assert_eq!(send(&service, "GET /", &["x-many: 1"; 98], "").await?.status(), 200);
    assert_eq!(send(&service, "GET /", &[&long(64 << 10)], "").await?.status(), 431);
    assert_eq!(send(&service, "GET /", &["x-many: 1"; 99], "").await?.status(), 431);

    assert_has(&finding(&service, Verdict::Unproven, "oversized-request").await, &["64 KiB"]);
    Ok(())
}

#[harness::e2e]
#[case::tls(b"\x16\x03\x01\x02\x00\x01\r\n\r\n")]
#[case::chunk(b"POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n")]
async fn a_malformed_request_is_a_violation(s: Scenario, #[case] bytes: &[u8]) -> Result {
    let service = s.service().await?;
    service.on("POST", "/").optional();

    assert_eq!(rest(open(&service, bytes).await?).await?.status(), 400);

    finding(&service, Verdict::Violated, "malformed-request").await;
    Ok(())
}

#[harness::e2e]
async fn stalled_clients_block_neither_others_nor_the_end(s: Scenario) -> Result {
    let (service, gate) = (s.service().await?, Gate::new());
    service.on("GET", "/health");
    service.on("GET", "/big").reply(200, "x").fault(Fault::Pad(1 << 40));
    service.on("GET", "/stream").reply(200, &Feed::new());
    service.on("GET", "/held").fault(Fault::Hold(gate.clone()));
    service.on("GET", "/slow").fault(Fault::Delay(Duration::from_secs(3600)));

    let mut stalled = Vec::new();
    for start in ["", "GET /hea", "POST /health HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf"] {
        for _ in 0..8 {
            stalled.push(open(&service, start).await?);
        }
    }
    for path in ["/big", "/stream", "/held", "/slow"] {
        stalled.push(open(&service, request(&format!("GET {path}"), &[], "")).await?);
        service.wait_for_request(path, |request| request.path() == path).await?;
    }
    until(&mut stalled[24], "200 OK").await?;

    assert_eq!(get(&service, "/health").await?.status(), 200);
    s.finish().await?;

    assert_eq!(service.requests()?.len(), 5);
    for client in stalled {
        rest(client).await?;
    }
    Ok(())
}
