//! The fake worker, against small hosts and against library code in the test.

mod failures;
mod faults;
mod framing;
mod processes;
mod rules;
#[cfg(feature = "slow")]
mod trials;

use std::io;

use fixtures::hosts::Peer;
use harness::{Value, Worker};

fn launch(worker: &Worker) -> io::Result<Peer> {
    Peer::launch(worker.path())
}

fn result(peer: &mut Peer, method: &str) -> io::Result<Value> {
    let reply = peer.call(method)?;
    Ok(reply.get("result").unwrap_or_else(|| panic!("no result in {reply}")).clone())
}

/// Ends the input of a worker that must have nothing more to say.
#[track_caller]
fn close(peer: Peer) {
    let (status, rest) = peer.close().expect("the worker can be waited for");
    assert_eq!((status.code(), &*String::from_utf8_lossy(&rest)), (Some(0), ""));
}
