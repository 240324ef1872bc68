//! The replies to a JSON-RPC batch, which go out as one frame once the last of them is there.

use std::sync::{Arc, Mutex};

use harness_base::lock;

use super::framing::Framing;
use crate::engine::{ArmedFault, Fault, jsonrpc};

/// One member's place among the replies.
pub(super) struct Seat {
    batch: Arc<Mutex<Batch>>,
    index: usize,
}

struct Batch {
    framing: Framing,
    replies: Vec<Option<Vec<u8>>>,
    empty_seats: usize,
    /// What damages the frame, and the call that has met it.
    fault: Option<(Arc<ArmedFault>, String)>,
}

/// A seat for each of `count` members.
pub(super) fn seats(count: usize, framing: Framing) -> impl Iterator<Item = Seat> {
    let batch = Batch { framing, replies: vec![None; count], empty_seats: count, fault: None };
    let batch = Arc::new(Mutex::new(batch));
    (0..count).map(move |index| Seat { batch: batch.clone(), index })
}

impl Seat {
    /// Returns the whole frame if this was the last seat, and otherwise no bytes.
    pub(super) fn fill(
        self,
        mut reply: Option<Vec<u8>>,
        fault: Option<(Arc<ArmedFault>, String)>,
    ) -> Vec<u8> {
        let batch = &mut *lock(&self.batch);
        match fault {
            Some((fault, _)) if matches!(fault.fault, Fault::DropReply) => {
                fault.settle();
                reply = None;
            }
            Some((fault, call)) if batch.fault.is_some() => {
                fault.report_no_effect(&call, jsonrpc::ONE_FAULT)
            }
            fault => batch.fault = batch.fault.take().or(fault),
        }
        batch.replies[self.index] = reply;
        batch.empty_seats -= 1;
        if batch.empty_seats > 0 {
            return Vec::new();
        }
        let mut body = Vec::new();
        for reply in &mut batch.replies {
            if let Some(mut reply) = reply.take() {
                body.push(if body.is_empty() { b'[' } else { b',' });
                body.append(&mut reply);
            }
        }
        body.push(b']');
        match batch.fault.take() {
            _ if body == b"]" => Vec::new(),
            Some((fault, call)) => fault.damage(&body, &call, |bytes| batch.framing.frame(bytes)),
            None => batch.framing.frame(&body),
        }
    }
}
