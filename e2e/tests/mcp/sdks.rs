//! One set of declarations, over both transports, for the official TypeScript and Python clients.

use harness::mcp::{Content, PromptResult, ResourceResult};
use harness::{Command, Result, Scenario, ToolResult, json};

/// Sorted, since a client may hand notifications on in any order.
const SEEN: &str = "\
asked Go on?
asked Really?
content text image audio resource resource_link
log warning slow
progress 1 of 2
prompt user:text assistant:image
prompts greet
read file:///logo AAE=
read note://7 note 7
resources file:///logo
result yes yes
templates note://{id}
tools show deploy";

async fn tour(s: &Scenario, client: Command, is_over_stdio: bool, version: &str) -> Result {
    let mcp = s.service().await?.mcp("/mcp").capability("logging", json!({}));
    let (image, page) = (Content::image([1], "image/png"), ResourceResult::text("a", "text/plain"));
    let blocks = [
        image.clone(),
        Content::audio([1], "audio/wav"),
        Content::resource("file:///a", page),
        Content::link("file:///b", "b"),
    ];
    mcp.on("show").times(1).answer(
        blocks.into_iter().map(ToolResult::content).fold(ToolResult::text("all"), ToolResult::and),
    );
    mcp.on("deploy").times(1).handle(|request| async move {
        request.send_progress(1.0, Some(2.0));
        request.send_log("debug", "unwanted");
        request.send_log("warning", "slow");
        let mut result = ToolResult::default();
        for message in ["Go on?", "Really?"] {
            let schema =
                json!({ "type": "object", "properties": { "answer": { "type": "string" } } });
            let reply = request
                .ask("elicitation/create", json!({ "message": message, "requestedSchema": schema }))
                .await?;
            result = result
                .and(ToolResult::text(reply["content"]["answer"].as_str().ok_or("no answer")?));
        }
        Ok(result)
    });
    mcp.on_resource("file:///logo").answer(ResourceResult::blob([0, 1], "image/png"));
    mcp.on_resource("note://{id}").handle(|request| async move {
        Ok(ResourceResult::text(
            format!("note {}", request.capture("id").ok_or("no id")?),
            "text/plain",
        ))
    });
    let greet = mcp.on_prompt("greet").argument("who", true).with_json(json!({ "who": "you" }));
    greet.answer(PromptResult::user("hello").and(PromptResult::assistant(image)));

    let client = if is_over_stdio { client.arg(mcp.stdio().path()) } else { client.arg(mcp.url()) };
    let output = client.run().await?;

    let mut lines = Vec::from_iter(output.stdout().lines());
    lines.sort();
    assert_eq!(lines.join("\n"), format!("{SEEN}\nversion {version}"));
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "node")]
async fn typescript(
    s: Scenario,
    #[values("2025-11-25", "2026-07-28")] version: &str,
    #[values(false, true)] is_over_stdio: bool,
) -> Result {
    let client = s.command("node").arg(crate::typescript::script("tour")?).arg(version);
    tour(&s, client, is_over_stdio, version).await
}

#[harness::e2e]
#[case("legacy", "2025-11-25")]
#[case("auto", "2026-07-28")]
#[ignore = "needs the Python SDK; `.ci/conformance` runs it"]
async fn python(
    s: Scenario,
    #[case] mode: &str,
    #[case] version: &str,
    #[values(false, true)] is_over_stdio: bool,
) -> Result {
    let client = s.command("python3").arg(s.copy("clients/mcp/tour.py", "tour.py")?).arg(mode);
    tour(&s, client, is_over_stdio, version).await
}
