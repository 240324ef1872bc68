//! Which rule serves a message, and what its steps do.

use harness::{Frame, Framing, Protocol, Result, Scenario, Verdict, Worker, json};

use crate::{close, launch, result};

fn language_server(s: &Scenario) -> Worker {
    let server = s.worker().name("language-server").framing(Framing::ContentLength);
    server.on("initialize").reply(json!({ "capabilities": {} }));
    server
        .after("initialized")
        .request("workspace/configuration", json!({ "items": [{ "section": "editor" }] }))
        .notify("textDocument/publishDiagnostics", json!({ "diagnostics": ["naïve"] }));
    server.on("shutdown");
    server.on("exit").exit(0);
    server
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_editor_finds_its_language_server_on_the_path(s: Scenario) -> Result {
    language_server(&s);

    let output = s.command(harness::bin!("host-editor")).run().await?;

    assert_eq!(output.stdout(), "[\"naïve\"]\n");
    s.assert_order("language-server.launch", "language-server.received.initialize")?;
    s.assert_order("language-server.received.shutdown", "language-server.received.exit")?;
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
#[case::ignores_requests("ignores-requests", "unanswered-request")]
#[case::skips_shutdown("skips-shutdown", "unused-rule")]
async fn an_editor_with_a_bug_is_caught(
    s: Scenario,
    #[case] bug: &str,
    #[case] reason: &str,
) -> Result {
    let server = language_server(&s);

    s.command(harness::bin!("host-editor")).arg(bug).run().await?;

    let report = server.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec![reason]));
    Ok(())
}

#[harness::e2e]
fn the_first_open_rule_serves_and_the_last_answer_repeats(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("next").times(1).reply("first");
    worker.on("next").reply(1).then().reply(2);
    worker.on("next").optional().reply("never");
    let mut host = launch(&worker)?;

    for expected in [json!("first"), json!(1), json!(2), json!(2)] {
        assert_eq!(result(&mut host, "next")?, expected);
    }
    close(host);
    Ok(())
}

#[harness::e2e]
fn rules_fit_by_part_of_a_message_or_by_closure(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on(json!({ "method": "tools/call", "params": { "name": "add" } })).handle(
        |call| async move {
            let terms = call.params()["terms"].as_array().ok_or("no terms")?;
            Ok(call.reply(terms.iter().filter_map(|term| term.as_i64()).sum::<i64>()).await?)
        },
    );
    worker.on_match(|message| message["params"]["name"].is_string()).error(-32602, "no such tool");
    let mut host = launch(&worker)?;

    host.ask("tools/call", json!({ "name": "add", "terms": [2, 3] }))?;
    host.ask("tools/call", json!({ "name": "addition" }))?;

    assert_eq!(host.receive()?["result"], 5);
    assert_eq!(host.receive()?["error"], json!({ "code": -32602, "message": "no such tool" }));
    close(host);
    Ok(())
}

#[harness::e2e]
fn part_of_a_message_fits_inside_an_array_and_numbers_fit_by_value(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on(json!({ "params": [{ "size": 1 }] })).reply("fits");
    worker.on("put").reply("other");
    let mut host = launch(&worker)?;

    host.ask("put", json!([{ "size": 1.0, "name": "a" }]))?;
    host.ask("put", json!([{ "size": 1 }, { "size": 2 }]))?;

    assert_eq!(host.receive()?["result"], "fits");
    assert_eq!(host.receive()?["result"], "other");
    close(host);
    Ok(())
}

#[harness::e2e]
fn a_reply_keeps_the_type_of_its_id_and_a_notification_gets_none(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("ping");
    worker.on("tell").reply("unasked");
    let mut host = launch(&worker)?;

    host.notify("tell")?;
    for id in [r#""1""#, "18446744073709551615", "-1.5", "null"] {
        host.write(format!("{{\"jsonrpc\":\"2.0\",\"method\":\"ping\",\"id\":{id}}}\n"))?;
        assert_eq!(host.line()?, format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":null}}\n"));
    }
    close(host);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn raw_lines_need_no_json(s: Scenario) -> Result {
    let worker = s.worker().protocol(Protocol::Text);
    worker.on_launch().reply("220 ready");
    worker.on("").error(500, "500 empty");
    worker.on("QUIT").reply("221 bye").stderr("closing\n").exit(3);
    worker
        .on_match(|_| true)
        .handle(|call| async move { Ok(call.reply(format!("250 {}", call.text())).await?) });

    let output = s.command(worker.path()).stdin("HELO é\r\n\nQUIT\nunread\n").output().await?;

    assert_eq!(output.stdout(), "220 ready\n250 HELO é\n500 empty\n221 bye\n");
    assert_eq!((output.stderr(), output.status().code()), ("closing\n", Some(3)));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn json_lines_go_through_a_shell_pipeline(s: Scenario) -> Result {
    let worker = s.worker().protocol(Protocol::Json);
    worker.on(json!({ "type": "ping" })).reply(json!({ "type": "pong" }));
    worker.after(json!({ "last": true })).send([Frame::json(1), Frame::json(2)]);
    let script = r#"printf '{"type":"ping"}\n\n{"type":"ping","last":true}' | "$0""#;

    let output = s.command("sh").args(["-c", script]).arg(worker.path()).run().await?;

    assert_eq!(output.stdout(), "{\"type\":\"pong\"}\n{\"type\":\"pong\"}\n1\n2\n");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn other_calls_are_served_while_a_handler_awaits_the_host(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("ping").reply("pong");
    worker.on("greet").handle(|call| async move {
        let name = call.request("name", ()).await?;
        Ok(call.reply(json!(["hello", name["result"]])).await?)
    });
    let mut host = launch(&worker)?;

    let request = host.call("greet")?;
    assert_eq!(result(&mut host, "ping")?, "pong");
    host.send(&json!({ "jsonrpc": "2.0", "id": request["id"], "result": "host" }))?;

    assert_eq!(host.receive()?, json!({ "jsonrpc": "2.0", "id": 1, "result": ["hello", "host"] }));
    close(host);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn the_test_can_push_and_answer_out_of_order(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("slow").handle(|_| async { Ok(()) });
    let mut host = launch(&worker)?;
    host.ask("slow", json!(["a"]))?;
    host.ask("slow", json!(["b"]))?;

    worker.wait_for_launch().await?.notify("news", ()).await?;
    let (a, b) = (worker.wait_for_call("slow").await?, worker.wait_for_call("slow").await?);
    for call in [b, a] {
        call.reply(call.params().clone()).await?;
    }

    assert_eq!(host.line()?, "{\"jsonrpc\":\"2.0\",\"method\":\"news\"}\n");
    assert_eq!(host.receive()?, json!({ "jsonrpc": "2.0", "id": 2, "result": ["b"] }));
    assert_eq!(host.receive()?, json!({ "jsonrpc": "2.0", "id": 1, "result": ["a"] }));
    assert_eq!(worker.calls().len(), 2);
    close(host);
    Ok(())
}

#[harness::e2e]
fn an_endless_stream_does_not_keep_a_message_out(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("stream").handle(|call| async move {
        loop {
            call.notify("tick", ()).await?;
        }
    });
    worker.on("quit").reply("bye").exit(0);
    let mut host = launch(&worker)?;

    assert_eq!(host.call("stream")?["method"], "tick");
    host.ask("quit", json!(null))?;

    let (status, rest) = host.close()?;
    assert!(status.success() && String::from_utf8(rest)?.contains("\"bye\""));
    Ok(())
}
