//! A fake HTTP service that misbehaves on request.
//!
//! A request comes through `listener` and `connection` to `exchange`, which finds its rule, enters
//! it in the `journal` and does the work. `outgoing` then sends the answer, or damages it.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]

#[cfg(feature = "tls")]
mod authority;
#[cfg(feature = "mcp")]
mod client;
mod coding;
mod condition;
mod connection;
#[cfg(feature = "mcp")]
mod content;
#[cfg(feature = "mcp")]
mod endpoints;
mod entrance;
mod exchange;
mod feed;
mod fields;
mod folder;
mod guard;
mod handle;
mod journal;
mod line;
mod listener;
mod matcher;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "multipart")]
mod multipart;
#[cfg(feature = "mcp")]
mod offer;
mod outgoing;
mod path;
mod proxying;
mod request;
mod response;
mod route;
mod rpc;
mod secrets;
#[cfg(feature = "isolated")]
mod served;
mod server;
mod socket;
mod tcp;
#[cfg(feature = "tls")]
mod tls;

#[cfg(feature = "tls")]
pub use authority::Certificate;
#[cfg(feature = "mcp")]
pub use content::{Content, PromptResult, ResourceResult, ToolResult};
pub use feed::Feed;
#[cfg(feature = "tls")]
pub use handle::https::https_service;
pub use handle::{Service, service};
#[cfg(feature = "mcp")]
pub use mcp::Mcp;
#[cfg(feature = "multipart")]
pub use multipart::Part;
pub use request::Request;
pub use response::{Body, Response, RpcResult};
pub use route::Route;

harness_base::without_feature!(
    "tls",
    "this needs harness's feature `tls`",
    Service,
    [
        ca_file(),
        trust_env(),
        proxy_env(),
        proxy_for(host),
        certificate(certificate),
        certificate_until(date)
    ]
);

harness_base::without_feature!(
    "isolated",
    "this needs harness's feature `isolated`",
    Service,
    [serve_as(name)]
);

harness_base::without_feature!("mcp", "this needs harness's feature `mcp`", Service, [mcp(path)]);

harness_base::without_feature!(
    "multipart",
    "this needs harness's feature `multipart`",
    Route,
    [with_part(name, contents)]
);

harness_base::without_feature!(
    "multipart",
    "this needs harness's feature `multipart`",
    Request,
    [parts()]
);
