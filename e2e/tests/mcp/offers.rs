//! Resources, prompts, rules for the protocol's own methods, and what a handler says to its client.

use harness::mcp::{PromptResult, ResourceResult};
use harness::{Fault, Result, Scenario, ToolResult, Value, json};

use crate::{answer, call, initialize, message, post};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn resources_and_prompts_are_rules_like_any_other(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let files = mcp.on_resource("file:///{+path}").listed_with("mimeType", "text/plain");
    files.fault(Fault::refuse("busy")).handle(|request| async move {
        Ok(ResourceResult::text(request.capture("path").unwrap_or_default(), "text/plain"))
    });
    mcp.on_prompt("greet").answer(PromptResult::user("hello"));
    let ask = |method, params| answer(post(&mcp, message(method, params)));
    let read = |uri| ask("resources/read", json!({ "uri": uri }));

    let capabilities = &answer(initialize(&mcp)).await?["result"]["capabilities"];
    assert_eq!(
        *capabilities,
        json!({ "tools": {}, "prompts": {}, "resources": { "subscribe": true } })
    );
    let listed = &ask("resources/templates/list", json!({})).await?["result"]["resourceTemplates"];
    assert_eq!(
        *listed,
        json!([{ "uriTemplate": "file:///{+path}", "name": "file:///{+path}", "mimeType": "text/plain" }])
    );
    assert_eq!(read("file:///a/b").await?["error"]["message"], "busy");
    let item = json!({ "uri": "file:///a/b", "mimeType": "text/plain", "text": "a/b" });
    assert_eq!(read("file:///a/b").await?["result"]["contents"], json!([item]));
    let prompt =
        ask("prompts/get", json!({ "name": "greet", "arguments": { "who": "you" } })).await?;
    assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "hello");

    assert_eq!(read("note://1").await?["error"]["code"], -32002);
    assert_eq!(ask("prompts/get", json!({ "name": "gret" })).await?["error"]["code"], -32602);
    let report = service.finish().await;
    assert_eq!(report.reasons(), ["unexpected-request"]);
    e2e::assert_says(report, "nearest   `prompt greet`");
    Ok(())
}

#[harness::e2e]
async fn rules_for_methods_are_honoured_at_an_mcp_path(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    service.on_rpc("/mcp", "tools/list").times(2).result(json!({ "tools": [] })).then();
    service.on_rpc("/mcp", "tools/call").with_json(json!({ "name": "raw" })).error(5, "no");
    let ready = service.on_rpc("/mcp", "notifications/initialized");
    mcp.on("click").answer(ToolResult::text("clicked"));
    let tools = async || {
        Result::<_>::Ok(
            answer(post(&mcp, message("tools/list", json!({})))).await?["result"]["tools"]
                .as_array()
                .map(Vec::len),
        )
    };

    // Its own answer, the usual one, and the usual one without the rule.
    assert_eq!([tools().await?, tools().await?, tools().await?], [Some(0), Some(1), Some(1)]);
    assert_eq!(answer(call(&mcp, "raw", json!({}))).await?["error"]["code"], 5);
    assert_eq!(
        answer(call(&mcp, "click", json!({}))).await?["result"]["content"][0]["text"],
        "clicked"
    );
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    assert_eq!((post(&mcp, notice).send().await?.status().as_u16(), ready.runs()), (202, 1));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn the_handshake_can_meet_faults(s: Scenario) -> Result {
    let mcp = s.service().await?.mcp("/mcp");
    mcp.on_handshake().fault(Fault::refuse("starting")).fault(Fault::DropReply);

    assert_eq!(answer(initialize(&mcp)).await?["error"]["message"], "starting");
    assert!(initialize(&mcp).send().await.is_err());

    let response = initialize(&mcp).send().await?;
    assert!(response.headers().contains_key("mcp-session-id"));
    assert_eq!(response.json::<Value>().await?["result"]["protocolVersion"], "2025-06-18");
    Ok(())
}

#[harness::e2e]
#[case::whole(None, 1)]
#[case::lost(Some(Fault::DropReply), 0)]
#[case::doubled(Some(Fault::Duplicate), 2)]
async fn a_fault_hits_the_reply_and_not_the_progress_before_it(
    s: Scenario,
    #[case] fault: Option<Fault>,
    #[case] replies: usize,
) -> Result {
    let mcp = s.service().await?.mcp("/mcp");
    let build = mcp.on("build").handle(|request| async move {
        request.send_progress(1.0, None);
        Ok(ToolResult::text("built"))
    });
    fault.map(|fault| build.fault(fault));

    let params = json!({ "name": "build", "_meta": { "progressToken": "p" } });
    let stream = post(&mcp, message("tools/call", params)).send().await?.text().await?;

    assert_eq!(
        (stream.matches(r#""progressToken":"p""#).count(), stream.matches("built").count()),
        (1, replies)
    );
    assert_eq!(answer(call(&mcp, "build", json!({}))).await?["result"]["isError"], false);
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn gets_things_wrong(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp").capability("logging", json!(5));
    mcp.on_resource("file:///{name}.txt").optional().listed_with("title", 5);
    mcp.on("ask").handle(|request| async move {
        request.send_log("loud", "text");
        Ok(ToolResult::structured(request.ask("roots/list", Value::Null).await?))
    });
    let _unread = call(&mcp, "ask", json!({})).send().await?;
    Ok(())
}

#[harness::e2e]
async fn mistakes_and_a_question_that_is_never_answered_fail_the_test(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "offers::gets_things_wrong").await?;
    for part in [
        "capability `logging`",
        "must be a whole segment",
        "with that `title`",
        "\"loud\" is no level",
        "never answered `roots/list`",
    ] {
        e2e::assert_says(&report, part);
    }
    Ok(())
}
