//! MCP over streamable HTTP. A reply is JSON, or an event stream if other messages come before it.

use harness_base::runtime;
use harness_fakes::engine::Fault;

use super::call::{self, Turn};
use crate::exchange::{Delivery, Exchange};
use crate::feed::Feed;
use crate::request::Request;
use crate::response::{Body, Response};

fn event(message: &[u8]) -> Vec<u8> {
    [b"event: message\ndata: ", message, b"\n\n"].concat()
}

pub(crate) async fn serve(exchange: &Exchange, endpoint: usize, request: Request) -> Delivery {
    let mut turn = match call::begin(exchange.clone(), endpoint, request).await {
        Turn::Over(Some((response, Some(fault))), Some(id))
            if response.status == 200 && matches!(fault.fault, Fault::Duplicate) =>
        {
            let mut twice = Response::new(
                200,
                Body::whole(
                    call::framed((response.clone(), Some(fault)), Some(&id), event),
                    "text/event-stream",
                ),
            );
            twice.headers.extend(response.headers.into_iter().filter(|(name, _)| {
                name.as_ref().is_some_and(|it| it.as_str().starts_with("mcp-"))
            }));
            return Some((twice, None));
        }
        Turn::Over(delivery, _) => return delivery,
        turn => turn,
    };
    let feed = Feed::sse();
    let response = Response::new(200, &feed);
    runtime::spawn(async move {
        loop {
            match turn {
                Turn::Said(message, call) => {
                    feed.send(event(message.as_bytes()));
                    turn = call.next().await;
                }
                Turn::Over(reply, id) => {
                    reply
                        .into_iter()
                        .for_each(|reply| feed.send(call::framed(reply, id.as_deref(), event)));
                    return feed.end();
                }
            }
        }
    });
    Some((response, None))
}
