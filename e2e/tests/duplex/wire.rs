//! How the host reads its worker's lines.

use fixtures::duplex::EndReason::*;
use fixtures::duplex::{CallError, Host};
use harness::{Directive, Frame, Result, Scenario, Value, json};

use crate::rig::{Rig, bind, config, data, exit, scripted};

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_line_that_means_nothing_never_touches_the_route(s: Scenario) -> Result {
    let forged = json!({ "workerSessionId": "ws-1", "chunk": "forged" });
    let frames = [
        Frame::json(
            json!({ "jsonrpc": "2.0", "id": "2", "result": { "workerSessionId": "ws-2" } }),
        ),
        bind(),
        Frame::raw(" \r\n\nnot JSON\r[]\n"),
        Frame::json(json!({ "jsonrpc": "1.0", "method": "duplexChannel.data", "params": forged })),
        Frame::json(
            json!({ "jsonrpc": "2.0", "id": null, "method": "duplexChannel.data", "params": forged }),
        ),
        Frame::notification("unknown", ()),
        data("ws-1", "real"),
        exit("ws-1", 0),
    ];
    let rig = Rig::answered(&s, frames, |it| it.limits.max_protocol_errors = 0).await?;

    rig.exits(0, &["real"]).await?;

    let host = rig.host.snapshot();
    assert_eq!((host.invalid_lines, host.unmatched_replies, host.ignored_notifications), (4, 1, 1));
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_request_from_the_worker_is_refused(s: Scenario) -> Result {
    let worker = scripted(&s, |worker| {
        worker.on("initialize").handle(|call| async move {
            assert_eq!(call.request("secrets.resolve", ()).await?["error"]["code"], -32601);
            Ok(call.reply(json!({ "ok": true })).await?)
        });
    });

    let host = Host::start(config(&worker, |_| ())).await?;

    assert_eq!(host.snapshot().refused_requests, 1);
    host.stop().await?;
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn an_error_key_fails_a_call_even_if_it_is_null(s: Scenario) -> Result {
    let result = json!({ "workerSessionId": "ws-1" });
    let reply = json!({ "jsonrpc": "2.0", "id": 2, "result": result, "error": null });
    let rig = Rig::answered(&s, [Frame::json(reply)], |_| ()).await?;

    rig.ends(OpenCall(CallError::Rejected(Value::Null))).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn ids_are_trimmed_and_then_compared_exactly(s: Scenario) -> Result {
    let directive = Directive::new().worker_session_id(" a ").data_from("a  ", " kept ");
    let rig = Rig::open(&s, directive.data_from("A", "dropped").exit_code(0), |_| ()).await?;

    rig.exits(0, &[" kept "]).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_blank_id_is_missing(s: Scenario) -> Result {
    let directive = Directive::new().worker_session_id(" ");
    let rig = Rig::begin(&s, s.duplex_worker()?.worker(), directive, |_| ()).await?;

    rig.ends(MalformedOpenReply).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_line_past_the_limit_is_dropped(s: Scenario) -> Result {
    let line = |chunk: &str| {
        let params = format!(r#"{{"workerSessionId":"ws-1","chunk":"{chunk}"}}"#);
        format!(r#"{{"jsonrpc":"2.0","method":"duplexChannel.data","params":{params}}}"#)
    };
    let (fits, too_long) = ("😀".repeat(10), "😀".repeat(10) + "!");
    let frames = [bind(), Frame::text(line(&too_long)), Frame::text(line(&fits)), exit("ws-1", 0)];
    let limit = line(&fits).encode_utf16().count();
    let rig = Rig::answered(&s, frames, |it| it.limits.max_line_units = limit).await?;

    rig.exits(0, &[&fits]).await?;

    assert_eq!(rig.host.snapshot().oversized_lines, 1);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn a_character_may_be_split_across_reads(s: Scenario) -> Result {
    let line = r#"{"jsonrpc":"2.0","method":"duplexChannel.data","params":{"workerSessionId":"ws-1","chunk":"😀"}}"#;
    let at = line.find('😀').ok_or("no character to split")?;
    let worker = scripted(&s, |worker| {
        let open = worker.on("duplexChannelOpen").send([bind()]);
        open.send_split(Frame::text(line), at..at + 4).send([exit("ws-1", 0)]);
    });
    let rig = Rig::begin(&s, &worker, Directive::new(), |_| ()).await?;

    rig.exits(0, &["😀"]).await
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn only_the_end_of_stderr_and_of_the_log_is_kept(s: Scenario) -> Result {
    let worker =
        scripted(&s, |worker| drop(worker.on_launch().stderr("lost€kept").notify("log", 123456)));
    let host = Host::start(config(&worker, |it| it.limits.max_tail_chars = 5)).await?;

    assert_eq!(host.stop().await?.stderr, "€kept");

    assert_eq!(host.snapshot().log, "3456\n");
    Ok(())
}
