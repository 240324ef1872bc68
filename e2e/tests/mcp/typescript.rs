//! Against the official TypeScript SDK, driven by `e2e/clients/mcp/client.ts`.

use std::path::PathBuf;

use harness::{Command, Fault, Mcp, Result, Scenario, ToolResult, Value, json};

use crate::{HOUR, TOKEN};

pub fn script(name: &str) -> Result<PathBuf> {
    let package = std::env::var_os("CARGO_MANIFEST_DIR");
    let folder =
        PathBuf::from(package.unwrap_or(env!("CARGO_MANIFEST_DIR").into())).join("clients/mcp");
    let script = folder.join(format!("dist/{name}.js"));
    if !script.is_file() || !folder.join("node_modules/@modelcontextprotocol/client").is_dir() {
        let install = "npm ci --prefix e2e/clients/mcp && npm run build --prefix e2e/clients/mcp";
        return Err(format!("the TypeScript MCP client is not installed; run `{install}`").into());
    }
    Ok(script)
}

fn client(s: &Scenario, mcp: &Mcp, version: &str, calls: &[Value]) -> Result<Command> {
    let node = s
        .command("node")
        .arg(script("client")?)
        .args([&mcp.url(), version])
        .env("MCP_TOKEN", TOKEN);
    Ok(node.args(calls.iter().map(Value::to_string)))
}

#[harness::e2e(requires = "node")]
async fn each_version_has_results_refusals_and_lost_replies(
    s: Scenario,
    #[values("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")] version: &str,
) -> Result {
    let mcp = s.service().await?.mcp("/mcp").bearer(TOKEN);
    let schema = json!({ "type": "object", "properties": { "x": { "type": "number" } } });
    let look = mcp.on("look").description("Looks.").input_schema(schema.clone());
    look.answer(ToolResult::text("a cat").and(ToolResult::image(b"\x89PNG", "image/png")));
    let pay = mcp.on("pay").answer(ToolResult::structured(json!({ "paid": 5 })));
    pay.fault(Fault::refuse("no funds")).fault(Fault::DropReply).fault(Fault::Duplicate);
    let arguments = json!({ "x": 1.5, "more": [null, { "é": true }] });
    let mut calls = vec![json!({ "name": "look", "arguments": arguments })];
    calls.resize(5, json!({ "name": "pay" }));

    let output = client(&s, &mcp, version, &calls)?.run().await?;

    let lines = output.stdout().lines().map(serde_json::from_str);
    let [hello, seen, refused, lost, doubled, paid] =
        &lines.collect::<Result<Vec<Value>, _>>()?[..]
    else {
        panic!("{output:?}")
    };
    assert_eq!(hello["version"], version);
    assert_eq!(
        hello["tools"][0],
        json!({ "name": "look", "description": "Looks.", "inputSchema": schema })
    );
    let image = json!({ "type": "image", "data": "iVBORw==", "mimeType": "image/png" });
    assert_eq!(seen["content"], json!([{ "type": "text", "text": "a cat" }, image]));
    assert_eq!(
        refused,
        &json!({ "content": [{ "type": "text", "text": "no funds" }], "isError": true })
    );
    assert!(lost["failed"].is_string(), "{lost}");
    assert_eq!((&paid["structuredContent"], doubled), (&json!({ "paid": 5 }), paid));
    assert_eq!((look.requests()?[0].params(), pay.runs()), (&arguments, 3));

    let stable = s.finish().await?.stable()["fixtures"][0]["requests"].clone();
    let line = |tool: &str, more: Value| {
        let mut line = json!({ "request": "POST /mcp", "tool": tool, "status": 200 });
        line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        line
    };
    let same_for_all_versions = [
        line("look", json!({ "params": arguments })),
        line("pay", json!({ "fault": "refuse", "error": true })),
        line("pay", json!({ "fault": "drop-reply" })),
        line("pay", json!({ "fault": "duplicate" })),
        line("pay", json!({})),
    ];
    assert_eq!(stable, json!(same_for_all_versions));
    Ok(())
}

#[harness::e2e(requires = "node")]
async fn a_delay_ends_when_the_sdk_cancels(
    s: Scenario,
    #[values("2025-11-25", "2026-07-28")] version: &str,
) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp");
    let slow = mcp.on("slow").fault(Fault::Delay(HOUR));
    let calls = [json!({ "name": "slow", "cancel": true }), json!({ "name": "slow" })];
    let node = client(&s, &mcp, version, &calls)?.start().await?;

    service.wait_for_request("the call", |_| true).await?;
    node.write_stdin("cancel\n").await?;
    service.wait_for_request("cancelled", |request| request.cancelled()).await?;
    node.wait_for_line("failed").await?;
    assert_eq!(slow.runs(), 0);
    node.write_stdin("go on\n").await?;

    assert!(node.wait().await?.status().success());
    assert_eq!(slow.runs(), 1);
    Ok(())
}
