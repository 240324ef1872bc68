//! A server of the Model Context Protocol, over streamable HTTP or stdio.
//!
//! rmcp speaks the protocol, but would cancel a tool whose client leaves and cannot damage a reply.
//! So it sees a call twice: to vet it before the work, and to word the answer afterwards.

mod answer;
mod call;
mod catalog;
mod declare;
mod handler;
mod http;
mod sdk;
mod stdio;

pub use declare::Mcp;
pub(super) use http::serve;
