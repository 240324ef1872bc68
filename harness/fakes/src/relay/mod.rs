//! The body's side of fake executables. The program in `relay/`, beside `src`, is the other side.
//!
//! [`install`] makes a fake executable. Each launch of it is a real process, the relay, which
//! connects to the body and does only what it is told through its [`Relay`]. It keeps its own
//! streams, so a relay that is killed or stopped cannot go on answering.

mod client;
mod connection;
mod executable;
#[path = "../../relay/messages.rs"]
#[allow(dead_code, reason = "the relay uses the rest")]
mod messages;
mod server;

use harness_base::protocol::wire;

pub(crate) use client::{BadRequest, MAX_REQUEST, read_request};
pub(crate) use connection::{Broken, Child, Relay, Stream, Written};
pub(crate) use executable::{Visibility, is_fake};
pub(crate) use messages::{Hello, Variables};
pub(crate) use server::{
    await_arrivals, foreign_peer, install, install_client, is_owned, obstruction, was_put_back,
};
