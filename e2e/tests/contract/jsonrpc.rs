//! The cases of the JSON-RPC 2.0 specification's section 7, on the service and on the worker.

use harness::{Fault, Report, Result, RpcResult, Scenario, Service, Value, Worker, json};

use crate::Kind;

enum Server {
    Worker(Worker),
    Service(Service),
}

fn subtract(params: &Value) -> i64 {
    let number = |index: usize, name: &str| params[index].as_i64().or(params[name].as_i64());
    number(0, "minuend").unwrap_or(0) - number(1, "subtrahend").unwrap_or(0)
}

impl Server {
    /// `fault` is for the method `get_data`.
    async fn new(s: &Scenario, kind: Kind, fault: Option<Fault>) -> Result<Self> {
        let fixed = [
            ("sum", json!(7)),
            ("update", json!(0)),
            ("notify_hello", json!(0)),
            ("notify_sum", json!(0)),
        ];
        let (data, faults) = (json!(["hello", 5]), fault.into_iter());
        if let Kind::Worker = kind {
            let worker = s.worker();
            worker
                .on("subtract")
                .optional()
                .handle(|call| async move { Ok(call.reply(subtract(call.params())).await?) });
            fixed
                .into_iter()
                .for_each(|(method, result)| _ = worker.on(method).optional().reply(result));
            worker.on("fail").optional().error_with_data(3, "no", json!({ "why": 1 }));
            faults.fold(worker.on("get_data").optional().reply(data), |rule, it| rule.fault(it));
            return Ok(Self::Worker(worker));
        }
        let service = s.service().await?;
        let on = |method| service.on_rpc("/", method).optional();
        on("subtract")
            .handle(|request| async move { Ok(RpcResult::ok(subtract(request.params()))) });
        fixed.into_iter().for_each(|(method, result)| _ = on(method).result(result));
        on("fail").error_with_data(3, "no", json!({ "why": 1 }));
        faults.fold(on("get_data").result(data), |rule, it| rule.fault(it));
        Ok(Self::Service(service))
    }

    /// In `text`, `@` stands for the field with the version.
    async fn send(&self, s: &Scenario, text: &str) -> Result<String> {
        let text = text.replace('@', r#""jsonrpc": "2.0""#);
        Ok(match self {
            Self::Worker(worker) => s
                .command(worker.path())
                .stdin(text)
                .run()
                .await?
                .stdout()
                .trim_end_matches('\n')
                .into(),
            Self::Service(service) => {
                let client = reqwest::Client::builder().no_proxy().build()?;
                client
                    .post(service.url())
                    .body(text)
                    .send()
                    .await?
                    .error_for_status()?
                    .text()
                    .await?
            }
        })
    }

    async fn finish(&self) -> Report {
        match self {
            Self::Worker(worker) => worker.finish().await,
            Self::Service(service) => service.finish().await,
        }
    }
}

/// `id:result` or `id:code` for each response, and `[..]` around a batch.
fn outline(reply: &Value) -> String {
    if let Some(batch) = reply.as_array() {
        return format!("[{}]", Vec::from_iter(batch.iter().map(outline)).join(" "));
    }
    assert!(
        reply["jsonrpc"] == "2.0" && reply.as_object().is_some_and(|it| it.len() == 3),
        "{reply}"
    );
    format!(
        "{}:{}",
        reply.get("id").expect("an id"),
        reply.get("result").unwrap_or(&reply["error"]["code"])
    )
}

#[harness::e2e]
#[case::positional(r#"{@, "method": "subtract", "params": [42, 23], "id": 1}"#, "1:19", "")]
#[case::positional_reversed(
    r#"{@, "method": "subtract", "params": [23, 42], "id": 2}"#,
    "2:-19",
    ""
)]
#[case::named(
    r#"{@, "method": "subtract", "params": {"subtrahend": 23, "minuend": 42}, "id": 3}"#,
    "3:19",
    ""
)]
#[case::named_reversed(
    r#"{@, "method": "subtract", "params": {"minuend": 42, "subtrahend": 23}, "id": 4}"#,
    "4:19",
    ""
)]
#[case::notification(r#"{@, "method": "update", "params": [1,2,3,4,5]}"#, "", "")]
#[case::unknown_notification(r#"{@, "method": "foobar"}"#, "", "foobar`")]
#[case::unknown_method(r#"{@, "method": "foobar", "id": "1"}"#, r#""1":-32601"#, "foobar`")]
#[case::invalid_json(
    r#"{@, "method": "foobar, "params": "bar", "baz]"#,
    "null:-32700",
    "expected `,` or `}`"
)]
#[case::invalid_request(
    r#"{@, "method": 1, "params": "bar"}"#,
    "null:-32600",
    "`method` is not a string"
)]
#[case::batch_of_invalid_json(
    r#"[{@, "method": "sum", "params": [1,2,4], "id": "1"}, {@, "method" ]"#,
    "null:-32700",
    "expected `:`"
)]
#[case::empty_batch("[]", "null:-32600", "an empty batch")]
#[case::one_invalid_member("[1]", "[null:-32600]", "not an object")]
#[case::invalid_members("[1,2,3]", "[null:-32600 null:-32600 null:-32600]", "not an object")]
#[case::mixed_batch(
    concat!(
        r#"[{@, "method": "sum", "params": [1,2,4], "id": "1"}, {@, "method": "notify_hello", "params": [7]},"#,
        r#"{@, "method": "subtract", "params": [42,23], "id": "2"}, {"foo": "boo"},"#,
        r#"{@, "method": "foo.get", "params": {"name": "myself"}, "id": "5"}, {@, "method": "get_data", "id": "9"}]"#
    ),
    r#"["1":7 "2":19 null:-32600 "5":-32601 "9":["hello",5]]"#,
    r#"no `"jsonrpc": "2.0"`"#
)]
#[case::notifications(r#"[{@, "method": "notify_sum", "params": [1,2,4]}, {@, "method": "notify_hello", "params": [7]}]"#, "", "")]
#[case::an_id_of_the_wrong_kind(
    r#"{@, "method": "sum", "id": [1]}"#,
    "null:-32600",
    "its `id` is not"
)]
#[case::a_batch_in_a_batch(
    r#"[[{@, "method": "sum", "id": 1}]]"#,
    "[null:-32600]",
    "not an object"
)]
async fn each_gets_the_specified_reply_and_a_bad_one_fails_the_test(
    s: Scenario,
    #[values(Kind::Worker, Kind::Service)] kind: Kind,
    #[case] sent: &str,
    #[case] expected: &str,
    #[case] said: &str,
) -> Result {
    let server = Server::new(&s, kind, None).await?;

    let reply = server.send(&s, sent).await?;

    assert_eq!(
        if reply.is_empty() { reply } else { outline(&serde_json::from_str(&reply)?) },
        expected
    );
    let report = server.finish().await;
    assert_eq!(report.reasons().is_empty(), said.is_empty(), "{report}");
    e2e::assert_says(report, said);
    Ok(())
}

#[harness::e2e]
async fn ids_come_back_as_sent_and_errors_have_their_data(
    s: Scenario,
    #[values(Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let server = Server::new(&s, kind, None).await?;
    for id in ["123456789012345678901234567890", "1e3", "1.10", "-0", "-7", r#""\u00e9\/""#, "null"]
    {
        let call = format!(r#"{{@, "id": {id} , "method": "fail"}}"#);
        let reply = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":3,"data":{{"why":1}},"message":"no"}}}}"#
        );

        assert_eq!(server.send(&s, &call).await?, reply);
        assert_eq!(server.send(&s, &format!("[{call}]")).await?, format!("[{reply}]"));
    }
    Ok(())
}

#[harness::e2e]
#[case::a_delay_keeps_the_order(
    Fault::Delay(std::time::Duration::from_millis(20)),
    r#"[1:["hello",5] 2:7]"#
)]
#[case::a_refusal_is_for_one_member(Fault::refuse("busy"), "[1:-32000 2:7]")]
#[case::padding_leaves_it_whole(Fault::Pad(3), r#"[1:["hello",5] 2:7]"#)]
async fn a_member_of_a_batch_can_meet_a_fault(
    s: Scenario,
    #[values(Kind::Worker, Kind::Service)] kind: Kind,
    #[case] fault: Fault,
    #[case] expected: &str,
) -> Result {
    let server = Server::new(&s, kind, Some(fault)).await?;
    let batch = r#"[{@, "method": "get_data", "id": 1}, {@, "method": "sum", "id": 2}]"#
        .replace('@', r#""jsonrpc": "2.0""#);

    // A worker gives up a delay when its input ends.
    let reply = match &server {
        Server::Worker(worker) => {
            let mut peer = fixtures::hosts::Peer::launch(worker.path())?;
            peer.write(batch + "\n")?;
            let reply = peer.line()?;
            peer.close()?;
            reply
        }
        Server::Service(_) => server.send(&s, &batch).await?,
    };

    assert_eq!(outline(&serde_json::from_str(&reply)?), expected);
    Ok(())
}

#[harness::e2e]
#[case::a_request(r#"{@, "method": "get_data", "id": 1}"#, &[])]
#[case::a_notification(r#"{@, "method": "get_data"}"#, &["unfired-fault"])]
#[case::in_a_batch(r#"[{@, "method": "get_data"}]"#, &["unfired-fault"])]
async fn a_refusal_that_nobody_can_see_has_not_fired(
    s: Scenario,
    #[values(Kind::Worker, Kind::Service)] kind: Kind,
    #[case] text: &str,
    #[case] reasons: &[&str],
) -> Result {
    let server = Server::new(&s, kind, Some(Fault::refuse("busy"))).await?;

    server.send(&s, text).await?;

    assert_eq!(server.finish().await.reasons(), reasons);
    Ok(())
}

#[harness::e2e]
async fn a_refusal_can_lose_the_work_of_a_notification(s: Scenario) -> Result {
    let (worker, service) = (s.worker(), s.service().await?);
    worker.on("save").notify("saved", 1).fault(Fault::refuse("busy"));
    let save = service.on_rpc("/", "save").handle(|_| async { Ok(RpcResult::ok(1)) });
    save.fault(Fault::refuse("busy"));

    for server in [Server::Worker(worker), Server::Service(service)] {
        assert_eq!(server.send(&s, r#"{@, "method": "save"}"#).await?, "");
    }
    Ok(())
}

#[harness::e2e]
async fn the_evidence_has_what_a_parser_would_lose(
    s: Scenario,
    #[values(Kind::Worker, Kind::Service)] kind: Kind,
) -> Result {
    let server = Server::new(&s, kind, None).await?;
    let params = r#"{"a": 9, "a": 1, "b": [123456789012345678901, 100000000000000000000, 0.5], "c": 2, "c": 2}"#;

    server.send(&s, &format!(r#"[{{@, "method": "sum", "id": 1, "params": {params}}}]"#)).await?;

    let shown = json!({ "a": ["[repeated]", 9, 1], "b": ["[number 123456789012345678901]", 1e20, 0.5], "c": 2 });
    let evidence = s.finish().await?.stable().to_string();
    assert!(evidence.contains(&shown.to_string()), "{evidence}");
    Ok(())
}
