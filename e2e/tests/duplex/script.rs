//! The duplex worker's side of the wire, byte by byte, with no reference host.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fixtures::hosts::Peer;
use harness::{Result, Scenario, Value, json};

const REPLY: &str = "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"workerSessionId\":\"ws-1\"}}\n";
const MALFORMED: &str = "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n";
const FRAMES: &str = concat!(
    r#"{"jsonrpc":"2.0","method":"duplexChannel.data","params":{"chunk":"x","workerSessionId":"ws-1"}}"#,
    "\n",
    r#"{"jsonrpc":"2.0","method":"duplexChannel.exit","params":{"exitCode":0,"workerSessionId":"ws-1"}}"#,
    "\n",
);

fn open(route: &str, directive: &Value) -> Value {
    json!({ "hostRouteId": route, "providerLeaseId": directive.to_string(), "command": ["sh"] })
}

/// Sends requests to a new launch, and returns the `result` or `params` of all that comes back.
fn exchange(s: &Scenario, requests: &[(&str, Value)]) -> Result<Value> {
    let fake = s.duplex_worker()?;
    fake.worker().on("health").optional().error(-32601, "Method not found");
    let mut worker = Peer::launch(fake.path())?;
    requests.iter().try_for_each(|(method, params)| worker.ask(method, params.clone()))?;
    let (status, output) = worker.close()?;
    assert!(status.success());
    let gist = |line| {
        let message: Value = serde_json::from_str(line)?;
        let gist = ["result", "params", "error"].iter().find_map(|key| message.get(key));
        Ok(gist.ok_or("a line with nothing in it")?.clone())
    };
    std::str::from_utf8(&output)?.lines().map(gist).collect()
}

#[harness::e2e]
#[case::normal("normal", false, &[REPLY, FRAMES])]
#[case::unknown("sideways", false, &[REPLY, FRAMES])]
#[case::no_write_reply("no-write-reply", false, &[REPLY, FRAMES])]
#[case::duplicate("duplicate-open-reply", false, &[REPLY, REPLY, FRAMES])]
#[case::malformed("malformed-open", false, &[MALFORMED])]
#[case::silent("no-open-reply", false, &[])]
#[case::batched("normal", true, &[&[REPLY, FRAMES].concat()[..]])]
#[case::batched_duplicate("duplicate-open-reply", true, &[&[REPLY, FRAMES].concat()[..]])]
#[case::batched_malformed("malformed-open", true, &[MALFORMED])]
#[case::batched_silent("no-open-reply", true, &[])]
fn each_mode_makes_exactly_its_writes(
    s: Scenario,
    #[case] mode: &str,
    #[case] batch: bool,
    #[case] expected: &[&str],
) -> Result {
    // Unlike a pipe, a datagram socket keeps writes apart.
    let (ours, theirs) = UnixDatagram::pair()?;
    let mut command = Command::new(s.duplex_worker()?.path());
    let mut worker = command.stdin(Stdio::piped()).stdout(OwnedFd::from(theirs)).spawn()?;
    let directive = json!({ "mode": mode, "batchWithOpenReply": batch, "data": [{ "chunk": "x" }], "exitCode": 0 });
    let params = open("r", &directive);
    let request =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "duplexChannelOpen", "params": params });

    writeln!(worker.stdin.take().ok_or("no stdin")?, "{request}")?;

    assert!(worker.wait()?.success());
    ours.set_nonblocking(true)?;
    let writes = std::iter::from_fn(|| {
        let mut write = [0; 512];
        let count = ours.recv(&mut write).ok()?;
        Some(String::from_utf8_lossy(&write[..count]).into_owned())
    });
    assert_eq!(writes.collect::<Vec<_>>(), expected);
    Ok(())
}

#[harness::e2e]
fn the_frames_come_after_a_pause_and_before_any_later_answer(s: Scenario) -> Result {
    let mut worker = Peer::launch(s.duplex_worker()?.path())?;
    worker.call("initialize")?;
    let asked = Instant::now();

    worker.ask("duplexChannelOpen", open("r", &json!({ "data": [{ "chunk": "x" }] })))?;
    worker.receive()?;

    assert_eq!(worker.call("shutdown")?["params"]["chunk"], "x");
    // A lower bound, which load cannot break.
    assert!(asked.elapsed() >= Duration::from_millis(20));
    assert_eq!(worker.receive()?["result"], json!({}));
    assert_eq!(worker.child().wait()?.code(), Some(0));
    Ok(())
}

#[harness::e2e]
fn what_is_no_directive_is_the_empty_one(s: Scenario) -> Result {
    let almost = r#"{"data":"x","exitCode":"0","echoInput":1,"closeMode":7,"mode":null,"new":1}"#;
    for lease in
        [json!("lease-1"), json!("[1]"), json!(null), json!({ "exitCode": 0 }), json!(almost)]
    {
        let answers = exchange(
            &s,
            &[
                ("duplexChannelOpen", json!({ "hostRouteId": "r", "providerLeaseId": lease })),
                ("duplexChannelWrite", json!({ "workerSessionId": "ws-1", "data": "x" })),
                ("duplexChannelClose", json!({ "hostRouteId": "r" })),
            ],
        )?;

        assert_eq!(answers, json!([{ "workerSessionId": "ws-1" }, null, { "hostRouteId": "r" }]));
    }
    Ok(())
}

#[harness::e2e]
fn chunks_go_out_unchecked(s: Scenario) -> Result {
    let data =
        json!([{ "chunk": "" }, { "chunk": null, "sid": "" }, {}, { "chunk": [1], "sid": "b" }]);
    let directive = json!({ "workerSessionId": "a", "data": data, "exitCode": 1.5 });

    let answers = exchange(&s, &[("duplexChannelOpen", open("r", &directive))])?;

    let expected = json!([
        { "workerSessionId": "a" },
        { "workerSessionId": "a", "chunk": "" },
        { "workerSessionId": "", "chunk": null },
        { "workerSessionId": "a" },
        { "workerSessionId": "b", "chunk": [1] },
        { "workerSessionId": "a", "exitCode": 1.5 },
    ]);
    assert_eq!(answers, expected);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn a_write_follows_the_oldest_route_until_that_is_closed(s: Scenario) -> Result {
    let write = |id| ("duplexChannelWrite", json!({ "workerSessionId": id, "data": "x" }));
    let close = |id| ("duplexChannelClose", json!({ "hostRouteId": id }));
    let unanswered = json!({ "mode": "no-open-reply", "echoInput": true, "closeMode": "bad-ack" });

    let answers = exchange(
        &s,
        &[
            ("duplexChannelOpen", open("old", &unanswered)),
            (
                "duplexChannelOpen",
                open("new", &json!({ "mode": "no-write-reply", "closeMode": "no-ack" })),
            ),
            write("ws-1"),
            close("old"),
            write("ws-1"),
            close("new"),
            write("ws-1"),
            close("old"),
            ("duplexChannelStop", json!({})),
            ("health", json!({})),
        ],
    )?;

    let expected = json!([
        { "workerSessionId": "ws-1" },
        { "workerSessionId": "ws-1", "chunk": "echo:x" },
        null,
        { "hostRouteId": "mismatched-route" },
        null,
        { "hostRouteId": "old" },
        null,
        { "code": -32601, "message": "Method not found" },
    ]);
    assert_eq!(answers, expected);
    Ok(())
}

#[harness::e2e]
fn each_launch_has_its_own_routes_and_ignores_its_arguments(s: Scenario) -> Result {
    let fake = s.duplex_worker()?;
    let mut first = Peer::spawn(Command::new(fake.path()).args(["--list", "--help"]).env_clear())?;
    let mut second = Peer::launch(fake.path())?;
    first.ask("duplexChannelOpen", open("r", &json!({ "closeMode": "bad-ack" })))?;
    first.receive()?;

    for (worker, expected) in [(&mut second, "r"), (&mut first, "mismatched-route")] {
        worker.ask("duplexChannelClose", json!({ "hostRouteId": "r" }))?;
        assert_eq!(worker.receive()?["result"]["hostRouteId"], expected);
    }

    assert!(first.close()?.0.success() && second.close()?.0.success());
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn only_a_line_that_is_not_json_crashes_it(s: Scenario) -> Result {
    let input = "\nnull\n{\"id\":\"a\",\"method\":\"duplexChannelStop\"}\noops\n{}\n";

    let fake = s.duplex_worker()?;

    let output = s.command(fake.path()).stdin(input).output().await?;

    assert!(output.stdout().ends_with("{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"result\":null}\n"));
    assert_eq!(output.status().code(), Some(1));
    assert_eq!(fake.finish().await.reasons(), ["invalid-frame"]);
    Ok(())
}

#[harness::e2e]
async fn an_unknown_method_or_no_launch_fails_the_test(s: Scenario) -> Result {
    let (asked, idle) = (s.duplex_worker()?, s.duplex_worker()?);
    s.duplex_worker()?.optional();

    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "health" });
    let output = s.command(asked.path()).stdin(request.to_string()).run().await?;

    e2e::assert_says(output.stdout(), "-32601");
    assert_eq!(asked.finish().await.reasons(), ["unexpected-call"]);
    let report = idle.finish().await;
    assert_eq!(report.reasons(), ["unused-rule"]);
    e2e::assert_says(report, "was never launched");
    Ok(())
}
