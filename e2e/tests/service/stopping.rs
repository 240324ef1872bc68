//! A service that stops in the middle of a test, and starts again.

use std::io::ErrorKind::ConnectionRefused;
use std::io::Write;

use harness::{ErrorKind, Fault, Gate, Response, Result, Scenario, Verdict};

use crate::client::{get, open, request, rest, until};
use crate::{assert_has, finding};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn it_refuses_connections_until_it_starts_again_on_its_port(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("GET", "/").reply(200, "up").times(3);
    let mut idle = open(&service, "GET / HTTP/1.1\r\n\r\n").await?;
    until(&mut idle, "up").await?;
    assert_eq!(service.start().await.unwrap_err().kind(), ErrorKind::Refused);

    for _ in 0..2 {
        service.stop().await?;
        assert_eq!(get(&service, "/").await.unwrap_err().kind(), ConnectionRefused);
        assert_eq!(service.stop().await.unwrap_err().kind(), ErrorKind::Refused);
        service.start().await?;
        assert_eq!(get(&service, "/").await?.body(), "up");
    }

    assert_eq!(rest(idle).await?.text(), "");
    Ok(())
}

#[harness::e2e]
async fn it_cancels_a_held_request_and_lets_a_handler_end(s: Scenario) -> Result {
    let (service, hold, midway) = (s.service().await?, Gate::new(), Gate::new());
    let (held, gate) =
        (service.on("GET", "/held").fault(Fault::Hold(hold.clone())), midway.clone());
    let busy = service.on("GET", "/busy").handle(move |_| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            Ok(Response::new(200, ""))
        }
    });
    let clients = [
        open(&service, request("GET /held", &[], "")).await?,
        open(&service, request("GET /busy", &[], "")).await?,
    ];
    hold.wait_for_call().await?;
    midway.wait_for_call().await?;

    service.stop().await?;

    for client in clients {
        assert_eq!(rest(client).await?.text(), "");
    }
    midway.open();
    busy.wait_for_runs(1).await?;
    assert_eq!((held.requests()?[0].cancelled(), held.runs()), (true, 0));
    Ok(())
}

#[harness::e2e]
async fn a_request_that_has_arrived_by_then_is_judged(s: Scenario) -> Result {
    let service = s.service().await?;
    let _client = open(&service, request("GET /stray", &[], "")).await?;

    service.stop().await?;

    finding(&service, Verdict::Violated, "unexpected-request").await;
    Ok(())
}

#[harness::e2e]
async fn finish_judges_a_request_that_has_only_just_arrived(s: Scenario) -> Result {
    for _ in 0..20 {
        let service = s.service().await?;
        service.on("GET", "/later").reply(200, "ok").optional();
        let mut client = std::net::TcpStream::connect(service.url().trim_start_matches("http://"))?;

        client.write_all(b"GET /stray HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        finding(&service, Verdict::Violated, "unexpected-request").await;

        client.write_all(b"GET /later HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        assert_has(&std::io::read_to_string(client)?, &["404 Not Found", "200 OK"]);
    }
    Ok(())
}

#[harness::e2e]
async fn shutting_down_ends_what_its_handlers_have_started(s: Scenario) -> Result {
    let (service, scenario) = (s.service().await?, s.clone());
    service.on("GET", "/").handle(move |_| {
        let s = scenario.clone();
        async move {
            s.command("sleep").arg("601").start().await?;
            e2e::sh(&s, "sleep 602 >/dev/null 2>&1 &").run().await?;
            s.command("sleep").arg("603").run().await?;
            Ok(Response::new(200, ""))
        }
    });
    let own = s.command("cat").start().await?;
    let client = open(&service, request("GET /", &[], "")).await?;
    let mut started = Vec::new();
    for seconds in ["601", "602", "603"] {
        started.push(s.processes().wait_for(harness::Select::args([seconds])).await?.pid());
    }

    service.stop().await?;
    assert!(started.iter().all(|pid| e2e::is_alive(*pid)));
    service.shut_down().await?;

    assert!(own.is_running() && !started.iter().any(|pid| e2e::is_alive(*pid)));
    assert_eq!(rest(client).await?.text(), "");
    Ok(())
}
