//! JSON-RPC methods.

use harness::{Fault, Result, RpcResult, Scenario, Value, Verdict, json};

use crate::client::post;
use crate::{assert_has, finding};

fn call(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

#[harness::e2e(snapshot = "../../../snapshots")]
async fn methods_have_results_and_errors(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on_rpc("/rpc", "get").with_json(json!({ "key": "k" })).result("v");
    service.on_rpc("/rpc", "get").error(-32004, "no such key");
    service.on_rpc("/rpc", "sum").handle(|request| async move {
        Ok(match request.params().as_array() {
            Some(terms) => RpcResult::ok(terms.iter().filter_map(Value::as_i64).sum::<i64>()),
            None => RpcResult::error_with_data(-32602, "not a list", request.params().clone()),
        })
    });
    let ask = async |call| Result::<Value>::Ok(post(&service, "/rpc", call).await?.json());

    for id in [json!(1), json!("two")] {
        let answer = ask(call(id.clone(), "get", json!({ "key": "k" }))).await?;
        assert_eq!(answer, json!({ "jsonrpc": "2.0", "id": id, "result": "v" }));
    }
    assert_eq!(
        ask(call(3, "get", json!({ "key": "z" }))).await?,
        json!({ "jsonrpc": "2.0", "id": 3, "error": { "code": -32004, "message": "no such key" } })
    );
    assert_eq!(ask(call(4, "sum", json!([2, 3]))).await?["result"], 5);
    assert_eq!(ask(call(5, "sum", json!({ "a": 1 }))).await?["error"]["data"], json!({ "a": 1 }));
    Ok(())
}

#[harness::e2e]
async fn a_batch_is_answered_together_and_a_notification_not_at_all(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on_rpc("/rpc", "ping").result("pong");
    let log = service.on_rpc("/rpc", "log");
    let notification = json!({ "jsonrpc": "2.0", "method": "log", "params": ["hi"] });

    let alone = post(&service, "/rpc", &notification).await?;
    let batch = json!([call(1, "ping", json!([])), notification, call(2, "ping", json!([]))]);
    let answers = post(&service, "/rpc", batch).await?.json();

    assert_eq!((alone.status(), alone.body()), (204, String::new()));
    let pong = |id| json!({ "jsonrpc": "2.0", "id": id, "result": "pong" });
    assert_eq!((answers, log.runs()), (json!([pong(1), pong(2)]), 2));
    Ok(())
}

#[harness::e2e]
async fn faults_apply_to_a_method(s: Scenario) -> Result {
    let service = s.service().await?;
    let save = service.on_rpc("/rpc", "save").result(true).fault(Fault::refuse("busy"));
    save.fault(Fault::DropReply.times(2)).fault(Fault::Truncate(1));
    let one = call(1, "save", json!({}));

    let refused = post(&service, "/rpc", &one).await?.json();
    assert_eq!(
        (&refused["error"], save.runs()),
        (&json!({ "code": -32000, "message": "busy" }), 0)
    );
    assert_eq!(post(&service, "/rpc", &one).await?.text(), "");
    assert_eq!(post(&service, "/rpc", json!([one])).await?.text(), "");
    assert_eq!(post(&service, "/rpc", &one).await?.body(), "{");
    assert_eq!(save.runs(), 3);
    Ok(())
}

#[harness::e2e]
async fn an_unknown_method_is_unexpected_and_a_plain_rule_can_take_what_is_no_call(
    s: Scenario,
) -> Result {
    let service = s.service().await?;
    service.on_rpc("/rpc", "state.get").optional();
    service.on("POST", "/rpc").reply(418, "");

    let unknown = post(&service, "/rpc", call(1, "state.gte", json!({}))).await?;
    let broken = post(&service, "/rpc", r#"{"method":"state.get"}"#).await?;

    assert_eq!((&unknown.json()["error"]["code"], broken.status()), (&json!(-32601), 418));
    let report = finding(&service, Verdict::Violated, "unexpected-request").await;
    assert_has(&report, &["`rpc state.gte`", "nearest   `rpc state.get`"]);
    Ok(())
}
