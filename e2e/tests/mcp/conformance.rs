//! The official conformance suite, against the server that it asks for.

use harness::mcp::{Content, PromptResult, ResourceResult};
use harness::{Mcp, Result, Route, Scenario, Service, ToolResult, Value, json};

fn tool(mcp: &Mcp, name: &str) -> Route<ToolResult> {
    mcp.on(name).description(name)
}

fn asks(mcp: &Mcp, name: &str, method: &'static str, params: Value) {
    tool(mcp, name).handle(move |request| {
        let reply = request.ask(method, params.clone());
        async move { Ok(ToolResult::text(reply.await?.to_string())) }
    });
}

fn elicits(mcp: &Mcp, name: &str, properties: Value) {
    let schema = json!({ "type": "object", "properties": properties });
    asks(mcp, name, "elicitation/create", json!({ "message": "Well?", "requestedSchema": schema }));
}

fn declare_tools(mcp: &Mcp) {
    let (image, plain) =
        (ToolResult::image(b"png", "image/png"), ResourceResult::text("text", "text/plain"));
    let embedded = ToolResult::content(Content::resource("test://embedded", plain));
    tool(mcp, "test_simple_text").answer(ToolResult::text("text"));
    tool(mcp, "test_image_content").answer(image.clone());
    tool(mcp, "test_audio_content")
        .answer(ToolResult::content(Content::audio(b"wav", "audio/wav")));
    tool(mcp, "test_embedded_resource").answer(embedded.clone());
    tool(mcp, "test_multiple_content_types")
        .answer(ToolResult::text("text").and(image).and(embedded));
    tool(mcp, "test_error_handling").answer(ToolResult::error("failed"));
    for name in ["test_tool_with_logging", "test_tool_with_progress", "test_reconnection"] {
        tool(mcp, name).handle(|request| async move {
            for done in [0.0, 50.0, 100.0] {
                request.send_log("info", done);
                request.send_progress(done, Some(100.0));
            }
            Ok(ToolResult::text("done"))
        });
    }
    tool(mcp, "json_schema_2020_12_tool").optional().input_schema(json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "additionalProperties": false,
        "$defs": { "address": { "type": "object" } }, "properties": { "address": { "$ref": "#/$defs/address" } },
    }));

    let question = json!({ "role": "user", "content": { "type": "text", "text": "Well?" } });
    asks(
        mcp,
        "test_sampling",
        "sampling/createMessage",
        json!({ "messages": [question], "maxTokens": 100 }),
    );
    elicits(
        mcp,
        "test_elicitation",
        json!({ "username": { "type": "string" }, "email": { "type": "string" } }),
    );
    elicits(
        mcp,
        "test_elicitation_sep1034_defaults",
        json!({
            "name": { "type": "string", "default": "John Doe" },
            "age": { "type": "integer", "default": 30 },
            "score": { "type": "number", "default": 95.5 },
            "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
            "verified": { "type": "boolean", "default": true },
        }),
    );
    let plain =
        |word| json!({ "type": "string", "enum": [format!("{word}1"), format!("{word}2")] });
    let titled =
        json!([{ "const": "value1", "title": "One" }, { "const": "value2", "title": "Two" }]);
    elicits(
        mcp,
        "test_elicitation_sep1330_enums",
        json!({
            "untitledSingle": plain("option"),
            "titledSingle": { "type": "string", "oneOf": titled },
            "legacyEnum": { "type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"] },
            "untitledMulti": { "type": "array", "items": plain("option") },
            "titledMulti": { "type": "array", "items": { "anyOf": titled } },
        }),
    );
}

fn declare_the_rest(service: &Service, mcp: &Mcp) {
    let text = |text: &str| ResourceResult::text(text, "text/plain");
    mcp.on_resource("test://static-text").description("Text.").answer(text("text"));
    mcp.on_resource("test://static-binary")
        .description("Bytes.")
        .answer(ResourceResult::blob(b"png", "image/png"));
    mcp.on_resource("test://template/{id}/data")
        .handle(move |request| async move { Ok(text(request.capture("id").unwrap_or_default())) });

    let prompt = |name| mcp.on_prompt(name).description(name);
    prompt("test_simple_prompt").answer(PromptResult::user("text"));
    let with_arguments =
        prompt("test_prompt_with_arguments").argument("arg1", true).argument("arg2", true);
    with_arguments
        .handle(|request| async move { Ok(PromptResult::user(request.params().to_string())) });
    prompt("test_prompt_with_embedded_resource")
        .answer(PromptResult::user(Content::resource("test://a", text("a"))));
    prompt("test_prompt_with_image")
        .answer(PromptResult::user(Content::image(b"png", "image/png")));
    service
        .on_rpc("/mcp", "completion/complete")
        .result(json!({ "completion": { "values": ["a"] } }));
}

#[harness::e2e(timeout = "5m")]
#[ignore = "needs Node 22 and the suite; `.ci/conformance` runs it"]
async fn the_server_scenarios_pass(s: Scenario) -> Result {
    let service = s.service().await?;
    let mcp = service.mcp("/mcp").capability("logging", json!({}));
    declare_tools(&mcp);
    declare_the_rest(&service, &mcp);

    let output = s
        .command("conformance")
        .args(["server", "--suite", "all", "--url", &mcp.url()])
        .run()
        .await?;

    let summary = output.stdout().rsplit("SUMMARY").next().unwrap_or_default();
    println!("{summary}");
    let passed =
        summary.lines().filter(|line| line.starts_with('✓') && !line.contains(": 0 passed"));
    assert_eq!(passed.count(), 31);
    Ok(())
}
