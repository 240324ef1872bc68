//! The fake service's MCP tools, through reqwest and through the official TypeScript SDK.

mod conformance;
mod offers;
mod sdks;
mod stdio;
#[cfg(feature = "programs")]
mod typescript;

use std::time::Duration;

use harness::{Fault, Gate, Mcp, Result, Scenario, ToolResult, Value, Verdict, json};
use reqwest::{RequestBuilder, StatusCode};

const TOKEN: &str = "mcp-91be40c7d3";
const HOUR: Duration = Duration::from_secs(3600);

fn post(mcp: &Mcp, message: Value) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().build().expect("a client");
    client.post(mcp.url()).header("accept", "application/json, text/event-stream").json(&message)
}

fn message(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })
}

fn call(mcp: &Mcp, tool: &str, arguments: Value) -> RequestBuilder {
    post(mcp, message("tools/call", json!({ "name": tool, "arguments": arguments })))
}

fn initialize(mcp: &Mcp) -> RequestBuilder {
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    post(mcp, message("initialize", params))
}

async fn answer(request: RequestBuilder) -> reqwest::Result<Value> {
    request.send().await?.error_for_status()?.json().await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn tools_and_routes_share_one_journal(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    service.on("POST", "/log");
    mcp.on("click").with_json(json!({ "x": -1 })).answer(ToolResult::error("off the screen"));
    let click = mcp.on("click").description("Clicks.").handle(|request| async move {
        Ok(ToolResult::structured(json!({ "at": request.params()["x"] })))
    });

    answer(initialize(&mcp)).await?;
    let listed = answer(post(&mcp, message("tools/list", json!({})))).await?;
    let arguments = json!({ "x": 1.5, "big": u64::MAX, "extra": [null, "é"] });
    let clicked = answer(call(&mcp, "click", arguments.clone())).await?;
    reqwest::Client::builder().no_proxy().build()?.post(service.url() + "/log").send().await?;
    let missed = answer(call(&mcp, "click", json!({ "x": -1 }))).await?;

    assert_eq!(
        listed["result"]["tools"],
        json!([{ "name": "click", "description": "Clicks.", "inputSchema": { "type": "object" } }])
    );
    assert_eq!(clicked["result"]["structuredContent"], json!({ "at": 1.5 }));
    assert_eq!((&missed["id"], &missed["result"]["isError"]), (&json!(7), &json!(true)));
    assert_eq!(click.requests()?[0].params(), &arguments);
    let all = service.requests()?;
    let names: Vec<_> =
        all.iter().map(|request| request.name().unwrap_or(request.path())).collect();
    assert_eq!(names, ["click", "/log", "click"]);
    Ok(())
}

#[harness::e2e]
async fn every_fault_works_on_a_tool(s: Scenario) -> Result {
    let mcp = s.service().await?.mcp("/mcp");
    let pay = mcp.on("pay").answer(ToolResult::text("paid"));
    let body = async |fault: Option<Fault>| {
        fault.map(|fault| pay.fault(fault));
        call(&mcp, "pay", json!({})).send().await?.text().await
    };
    let whole = body(None).await?;

    let refused: Value = serde_json::from_str(&body(Some(Fault::refuse("no funds"))).await?)?;
    assert_eq!(refused["result"]["content"][0]["text"], "no funds");
    assert_eq!(refused["result"]["isError"], true);
    assert!(body(Some(Fault::Crash)).await.is_err());
    assert_eq!(pay.runs(), 1);

    for fault in [Fault::DropReply, Fault::Truncate(9), Fault::Garbage] {
        assert!(body(Some(fault.clone())).await.is_err(), "{fault:?}");
    }
    assert_eq!(body(Some(Fault::Pad(3))).await?, format!("{whole}   "));
    let event = format!("event: message\ndata: {whole}\n\n");
    assert_eq!(body(Some(Fault::Duplicate)).await?, event.repeat(2));
    assert_eq!(body(Some(Fault::Delay(Duration::from_millis(1)))).await?, whole);
    assert_eq!(pay.runs(), 7);

    let gate = Gate::new();
    let release = async {
        gate.wait_for_call().await?;
        assert_eq!(pay.runs(), 7);
        gate.open();
        Result::<()>::Ok(())
    };
    let (held, released) = tokio::join!(body(Some(Fault::Hold(gate.clone()))), release);
    assert_eq!((held?, released?), (whole, ()));
    Ok(())
}

#[harness::e2e]
async fn a_tool_runs_to_its_end_when_its_client_leaves(s: Scenario) -> Result {
    let (mcp, midway) = (s.service().await?.mcp("/mcp"), Gate::new());
    let gate = midway.clone();
    let pay = mcp.on("pay").handle(move |_| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            Ok(ToolResult::text("paid"))
        }
    });

    let client = tokio::spawn(call(&mcp, "pay", json!({})).send());
    midway.wait_for_call().await?;
    client.abort();
    assert!(client.await.is_err());
    midway.open();

    Ok(pay.wait_for_runs(1).await?)
}

#[harness::e2e]
async fn a_cancellation_ends_only_its_own_sessions_delay(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let slow = mcp.on("slow").fault(Fault::Delay(HOUR).times(2));
    let mut clients = Vec::new();
    for who in ["a", "b"] {
        let session = initialize(&mcp).send().await?.headers()["mcp-session-id"].clone();
        let request = call(&mcp, "slow", json!({ "who": who })).header("mcp-session-id", &session);
        clients.push((session, tokio::spawn(request.send())));
        service.wait_for_request(who, |request| request.params()["who"] == who).await?;
    }

    let (session, client) = clients.remove(1);
    let params = json!({ "requestId": 7 });
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params });
    post(&mcp, notice).header("mcp-session-id", session).send().await?.error_for_status()?;

    assert!(client.await?.is_err());
    let cancelled: Vec<_> = slow.requests()?.iter().map(|request| request.cancelled()).collect();
    assert_eq!((cancelled, slow.runs()), (vec![false, true], 0));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_token_guards_a_whole_server_or_one_tool(s: Scenario) -> Result {
    let service = s.service().await?;
    let (private, public) = (service.mcp("/private").bearer(TOKEN), service.mcp("/public"));
    private.on("read");
    public.on("wipe").bearer(TOKEN);

    let requests = || {
        [initialize(&private), call(&private, "read", json!({})), call(&public, "wipe", json!({}))]
    };
    answer(initialize(&public)).await?;
    for request in requests() {
        assert_eq!(request.send().await?.status(), StatusCode::UNAUTHORIZED);
    }
    for request in requests() {
        assert!(answer(request.bearer_auth(TOKEN)).await?["result"].is_object());
    }
    Ok(())
}

#[harness::e2e]
async fn an_unknown_tool_a_bad_call_and_a_panic_are_each_a_finding(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let click = mcp.on("click").handle(|_| async { panic!("no display") });

    let unknown = answer(call(&mcp, "clik", json!({}))).await?;
    call(&mcp, "click", json!("not an object")).send().await?;
    assert_eq!(click.runs(), 0);
    let panicked = call(&mcp, "click", json!({})).send().await?;

    assert_eq!(unknown["error"]["code"], -32602);
    assert_eq!(panicked.status(), StatusCode::INTERNAL_SERVER_ERROR);
    let report = service.finish().await;
    assert_eq!(report.verdict(), Verdict::Violated);
    assert_eq!(report.reasons(), ["unexpected-request", "malformed-request", "handler-failed"]);
    for part in ["nearest   `tool click`", "not valid MCP", "panicked: no display"] {
        assert!(report.to_string().contains(part), "{report}");
    }
    Ok(())
}

#[harness::e2e]
async fn a_method_that_was_never_offered_is_unexpected(
    s: Scenario,
    #[values("resources/read", "tool/call")] method: &str,
) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    for probe in ["ping", "resources/list", "prompts/list", "resources/templates/list"] {
        post(&mcp, message(probe, json!({}))).send().await?;
    }
    assert!(service.requests()?.is_empty());

    let refused = answer(post(&mcp, message(method, json!({ "uri": "file:///a" })))).await?;

    assert_eq!(refused["error"]["code"], -32601);
    assert_eq!(service.requests()?[0].name(), Some(method));
    assert_eq!(service.finish().await.reasons(), ["unexpected-request"]);
    Ok(())
}
