//! The same server as a worker.

use fixtures::hosts::Peer;
use harness::{Fault, Gate, Result, Scenario, ToolResult, Value, json};

use crate::{HOUR, TOKEN, message};

fn call(id: u32, tool: &str) -> String {
    format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": tool } })
    )
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn messages_are_served_in_order_and_no_guard_applies(s: Scenario) -> Result {
    let mcp = s.service().await?.mcp("/mcp").bearer(TOKEN);
    (0..3).for_each(|index| _ = mcp.on(&format!("tool-{index}")).bearer(TOKEN));
    let input = String::from_iter((0..30).map(|id| call(id, &format!("tool-{}", id % 3))));

    let output = s.command(mcp.stdio().path()).stdin(input).run().await?;

    let replies =
        output.stdout().lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    assert!(
        replies
            .iter()
            .map(|it| it["result"].is_object().then(|| it["id"].clone()))
            .eq((0..30).map(|id| Some(id.into())))
    );
    Ok(())
}

#[harness::e2e]
#[case::refuse(Fault::refuse("busy"), |seen: &str| seen.contains(r#""isError":true"#) && seen.contains("busy"))]
#[case::drop_reply(Fault::DropReply, str::is_empty)]
#[case::truncate(Fault::Truncate(2), |seen: &str| seen == "{\"")]
#[case::pad(Fault::Pad(3), |seen: &str| seen.ends_with("}   \n"))]
#[case::duplicate(Fault::Duplicate, |seen: &str| seen.lines().filter(|it| it.contains("paid")).count() == 2)]
#[case::garbage(Fault::Garbage, |seen: &str| seen.contains("garbage"))]
#[case::crash(Fault::Crash, str::is_empty)]
async fn each_fault_looks_as_on_any_worker(
    s: Scenario,
    #[case] fault: Fault,
    #[case] is_right: fn(&str) -> bool,
) -> Result {
    let mcp = s.service().await?.mcp("/mcp");
    mcp.on("pay").answer(ToolResult::text("paid")).fault(fault.clone());

    let output = s.command(mcp.stdio().path()).stdin(call(1, "pay")).output().await?;

    assert!(is_right(output.stdout()), "{output:?}");
    assert_eq!(output.status().success(), !matches!(fault, Fault::Crash));
    Ok(())
}

#[harness::e2e]
async fn a_waiting_call_is_overtaken_and_ends_when_it_is_cancelled_or_its_client_leaves(
    s: Scenario,
) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let slow = mcp.on("slow").fault(Fault::Delay(HOUR)).fault(Fault::Hold(Gate::new()));
    let mut peer = Peer::launch(mcp.stdio().path())?;

    peer.write(call(1, "slow") + &call(2, "slow"))?;
    peer.send(&message("ping", json!({})))?;
    assert_eq!(peer.receive()?["id"], 7);
    peer.send(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } }))?;
    service.wait_for_request("cancelled", |request| request.cancelled()).await?;
    assert!(!slow.requests()?[1].cancelled());

    let (status, rest) = peer.close()?;
    assert_eq!((status.code(), rest.len(), slow.runs()), (Some(0), 0, 0));
    Ok(())
}

#[harness::e2e]
async fn an_unknown_tool_and_a_bad_call_fail_the_test(s: Scenario) -> Result {
    let service = s.service().await?;
    let input = call(1, "missing") + &message("tools/call", json!({ "name": 5 })).to_string();

    let output = s.command(service.mcp("/mcp").stdio().path()).stdin(input).run().await?;

    assert_eq!(output.stdout().lines().filter(|line| line.contains(r#""error":{"#)).count(), 2);
    assert_eq!(service.finish().await.reasons(), ["unexpected-request", "malformed-request"]);
    Ok(())
}

#[harness::e2e]
#[case::a_batch(&format!("[{}]", call(1, "pay").trim()), "MCP has no batches")]
#[case::no_id(
    r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"pay"}}"#,
    "it has no `id`"
)]
#[case::an_empty_handshake(
    r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}"#,
    "its parameters"
)]
async fn what_is_not_mcp_fails_the_test(
    s: Scenario,
    #[case] sent: &str,
    #[case] why: &str,
) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let pay = mcp.on("pay").optional();

    s.command(mcp.stdio().path()).stdin(sent).run().await?;

    let report = service.finish().await;
    assert_eq!((report.reasons(), pay.runs()), (vec!["malformed-request"], 0));
    e2e::assert_says(report, why);
    Ok(())
}

#[harness::e2e]
async fn a_listing_over_stdio_does_not_make_a_guard_too_late(s: Scenario) -> Result {
    let mcp = s.service().await?.mcp("/mcp");
    let list = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}\n";

    let output = s.command(mcp.stdio().path()).stdin(list).run().await?;
    mcp.bearer(TOKEN);

    assert!(output.stdout().contains("\"tools\""), "{output}");
    Ok(())
}
