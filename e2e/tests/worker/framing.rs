//! Where frames begin and end, in both directions, and the limits on them.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};

use harness::{Frame, Framing, Protocol, Result, Scenario, Value, Verdict, Worker, json};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::{close, launch, result};

fn echo(worker: &Worker) {
    worker.on("echo").handle(|call| async move { Ok(call.reply(call.params().clone()).await?) });
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn one_send_is_one_write_and_a_split_is_several(s: Scenario) -> Result {
    let worker = s.worker().protocol(Protocol::Text);
    worker
        .on_launch()
        .send([Frame::text("a"), Frame::text("b"), Frame::raw(b"\xff")])
        .reply("c")
        .send_split(Frame::text("€uro"), [4, 1, 1, 0, 99]);
    // Unlike a pipe, a datagram socket keeps writes apart.
    let (ours, theirs) = UnixDatagram::pair()?;
    let mut command = Command::new(worker.path());
    let mut child = command.stdin(Stdio::null()).stdout(OwnedFd::from(theirs)).spawn()?;

    for expected in [&b"a\nb\n\xff"[..], b"c\n", b"\xe2", b"\x82\xacu", b"ro\n"] {
        let mut write = [0; 64];
        let count = ours.recv(&mut write)?;
        assert_eq!(&write[..count], expected);
    }
    assert!(child.wait()?.success());
    Ok(())
}

fn any_value(rng: &mut StdRng, depth: usize) -> Value {
    let pieces =
        ["a", "\n", "\r\n\r\n", "€", "😀", "\"", "\\", "\0", "Content-Length: 3", "\u{2028}"];
    let text = |rng: &mut StdRng| -> String {
        (0..rng.random_range(0..6)).map(|_| pieces[rng.random_range(0..pieces.len())]).collect()
    };
    match rng.random_range(0..if depth == 0 { 3 } else { 5 }) {
        0 => rng.random::<i64>().into(),
        1 => text(rng).repeat([1, 1, 1, 3000][rng.random_range(0..4)]).into(),
        2 => Value::Null,
        3 => (0..rng.random_range(0..4)).map(|_| any_value(rng, depth - 1)).collect(),
        _ => (0..rng.random_range(0..4)).map(|_| (text(rng), any_value(rng, depth - 1))).collect(),
    }
}

#[harness::e2e]
fn any_message_survives_any_split(
    s: Scenario,
    #[values(Framing::Newline, Framing::ContentLength)] framing: Framing,
) -> Result {
    let worker = s.worker().framing(framing);
    echo(&worker);
    let mut host = launch(&worker)?;
    if framing == Framing::ContentLength {
        host = host.with_headers();
    }
    for seed in 0..25 {
        let mut rng = StdRng::seed_from_u64(seed);
        let values: Vec<Value> = (0..3).map(|_| any_value(&mut rng, 2)).collect();
        let frames = values.iter().map(|params| {
            let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "echo", "params": params });
            match (framing, body.to_string()) {
                (Framing::Newline, body) => body + ["\n", "\r\n", "\n \n"][seed as usize % 3],
                (_, body) => format!("X-Any: 1\r\ncontent-length:{}\r\n\r\n{body}", body.len()),
            }
        });
        let stream = frames.collect::<String>();
        let mut rest = stream.as_bytes();
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(rng.random_range(1..=rest.len().div_ceil(2)));
            host.write(piece)?;
            rest = later;
        }
        for value in values {
            assert!(host.receive()?["result"] == value, "seed {seed}");
        }
    }
    close(host);
    Ok(())
}

#[harness::e2e]
fn half_a_surrogate_pair_is_still_json(s: Scenario) -> Result {
    let worker = s.worker();
    echo(&worker);
    let mut host = launch(&worker)?;

    host.write(
        r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":"\ud83d\ude00\ud83d \\ud83d"}"#,
    )?;
    host.write("\n")?;

    assert_eq!(host.receive()?["result"], "😀\u{fffd} \\ud83d");
    close(host);
    Ok(())
}

#[harness::e2e]
#[case::at_the_limit(4, &[])]
#[case::past_it(3, &["frame-too-large"])]
async fn a_frame_past_the_limit_is_skipped(
    s: Scenario,
    #[case] limit: usize,
    #[case] reasons: &[&str],
) -> Result {
    let worker = s.worker().protocol(Protocol::Text).frame_limit(limit);
    worker.on("long").optional().reply("1");
    worker.on("ok").reply("2");

    let output = s.command(worker.path()).stdin("long\r\nok\n").run().await?;

    assert_eq!(output.stdout(), if reasons.is_empty() { "1\n2\n" } else { "2\n" });
    assert_eq!(worker.finish().await.reasons(), reasons);
    Ok(())
}

#[harness::e2e]
#[case::at_the_limit(100, &[])]
#[case::past_it(101, &["frame-too-deep"])]
#[case::far_past_it(100_000, &["frame-too-deep"])]
async fn nesting_has_a_limit(
    s: Scenario,
    #[case] depth: usize,
    #[case] reasons: &[&str],
) -> Result {
    let worker = s.worker().protocol(Protocol::Json);
    worker.on_match(|message| message.is_array()).optional().reply(1);

    let input = "[".repeat(depth) + &"]".repeat(depth);
    let output = s.command(worker.path()).stdin(input).run().await?;

    assert_eq!(output.stdout() == "1\n", reasons.is_empty());
    assert_eq!(worker.finish().await.reasons(), reasons);
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn invalid_frames_get_the_standard_errors(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("ping");
    let mut host = launch(&worker)?;

    for (frame, code) in [
        (&b"hello"[..], -32700),
        (b"\"\xff\"", -32700),
        (br#"{"id":4,"method":"ping"}"#, -32600),
        (b"[]", -32600),
        (br#"{"jsonrpc":"2.0","id":6,"result":1,"error":null}"#, -32600),
    ] {
        host.write([frame, b"\n"].concat())?;
        assert_eq!(host.receive()?["error"]["code"], code);
    }

    result(&mut host, "ping")?;
    let report = worker.finish().await;
    assert_eq!((report.verdict(), report.reasons()), (Verdict::Violated, vec!["invalid-frame"]));
    close(host);
    Ok(())
}

#[harness::e2e]
async fn a_host_with_the_wrong_framing_is_not_left_waiting(s: Scenario) -> Result {
    let worker = s.worker().framing(Framing::ContentLength);
    let mut host = launch(&worker)?;

    host.notify("hello")?;

    assert_eq!(host.stdout().read(&mut [0])?, 0);
    assert_eq!(host.child().wait()?.code(), Some(1));
    let report = worker.finish().await;
    assert_eq!(report.reasons(), ["invalid-frame"]);
    assert!(report.to_string().contains("begins with `{`, not with a header"), "{report}");
    Ok(())
}

#[harness::e2e(snapshot = "../../../snapshots")]
fn the_transcript_leaves_out_what_is_long_or_deep(s: Scenario) -> Result {
    let worker = s.worker();
    echo(&worker);
    let mut host = launch(&worker)?;

    for params in [json!("x".repeat(20_000)), (0..90).fold(json!(1), |inner, _| json!([inner]))] {
        host.ask("echo", params.clone())?;
        assert!(host.receive()?["result"] == params);
    }
    close(host);
    Ok(())
}

#[harness::e2e]
async fn only_the_invalid_members_of_a_batch_go_to_the_rule_for_invalid_frames(
    s: Scenario,
) -> Result {
    let worker = s.worker();
    worker.on_invalid().times(1);
    worker.on("ping").reply("pong");
    let mut host = launch(&worker)?;
    let call = |method| json!({ "jsonrpc": "2.0", "id": 1, "method": method });

    host.send(&json!([call("other")]))?;
    assert_eq!(host.receive()?[0]["error"]["code"], -32601);
    host.send(&json!([call("ping"), 5]))?;
    assert_eq!(host.receive()?, json!([{ "jsonrpc": "2.0", "id": 1, "result": "pong" }]));

    close(host);
    assert_eq!(worker.finish().await.reasons(), ["unexpected-call"]);
    Ok(())
}

#[harness::e2e]
async fn messages_past_the_end_of_a_transcript_have_a_digest(s: Scenario) -> Result {
    s.redact_field("nonce");
    for (last, nonce) in [("a", 1), ("b", 1), ("a", 2)] {
        let worker = s.worker().protocol(harness::Protocol::Json);
        worker.on_any();
        let input = format!("{}{}\n", "{}\n".repeat(200), json!({ "last": last, "nonce": nonce }));
        s.command(worker.path()).stdin(input).run().await?;
    }

    let evidence = s.finish().await?;
    let [a, b, c] = [0, 1, 2].map(|index| &evidence.stable()["fixtures"][index]["launches"]);
    assert!(a != b && a == c, "{}", a[0]["omitted_digest"]);
    Ok(())
}
