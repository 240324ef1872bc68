//! Bodies that the test releases chunk by chunk.

use harness::{Fault, Feed, Result, Scenario, json};

use crate::assert_has;
use crate::client::{get, open, request, rest, until};

#[harness::e2e]
async fn events_go_out_as_the_test_releases_them(s: Scenario) -> Result {
    let (service, feed) = (s.service().await?, Feed::sse());
    service.on("GET", "/events").reply(200, &feed);

    let mut client = open(&service, request("GET /events", &[], "")).await?;
    let head = until(&mut client, "\r\n\r\n").await?;
    assert_has(&head, &["content-type: text/event-stream", "transfer-encoding: chunked"]);
    feed.send_event("", json!({ "n": 1 }));
    assert_eq!(until(&mut client, "\n\n\r\n").await?, "F\r\ndata: {\"n\":1}\n\n\r\n");
    feed.send_event("log", "one\r\nevent: two");
    assert_has(
        &until(&mut client, "\n\n\r\n").await?,
        &["event: log\ndata: one\ndata: event: two"],
    );
    feed.end();
    assert_eq!(rest(client).await?.text(), "0\r\n\r\n");

    assert_has(&get(&service, "/events").await?.body(), &["{\"n\":1}", "event: log"]);
    Ok(())
}

#[harness::e2e]
async fn faults_spoil_a_stream_too(s: Scenario) -> Result {
    let (service, feed) = (s.service().await?, Feed::new());
    let route = service.on("GET", "/").reply(200, &feed).fault(Fault::Truncate(4));
    route.fault(Fault::DropReply).fault(Fault::Truncate(99));
    route.fault(Fault::Pad(2)).fault(Fault::Duplicate);
    feed.send("abc");
    feed.send("def");

    assert_eq!(get(&service, "/").await?.body(), "3\r\nabc\r\n1\r\nd\r\n");
    assert_eq!(get(&service, "/").await?.text(), "");
    feed.end();
    let chunks = "3\r\nabc\r\n3\r\ndef\r\n";
    assert_eq!(get(&service, "/").await?.body(), chunks);
    assert_eq!(get(&service, "/").await?.body(), format!("{chunks}2\r\n  \r\n0\r\n\r\n"));
    assert_eq!(get(&service, "/").await?.text().matches(chunks).count(), 2);
    Ok(())
}
