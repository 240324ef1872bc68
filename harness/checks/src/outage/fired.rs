//! Whether a fault has touched any traffic.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

#[derive(Clone, Default)]
pub struct Fired(Arc<AtomicU8>);

const MET_AN_END: u8 = 1;
const FIRED: u8 = 2;

impl Fired {
    pub fn set(&self) {
        self.0.store(FIRED, SeqCst);
    }

    /// It has held up bytes, or only the end of a stream. That may be no more than the test's function
    /// dropping its sockets, so it counts once the test has gone on to [heal](Self::heal) the fault.
    pub fn hold(&self, has_bytes: bool) {
        self.0.fetch_max(if has_bytes { FIRED } else { MET_AN_END }, SeqCst);
    }

    pub fn heal(&self) {
        let _ = self.0.compare_exchange(MET_AN_END, FIRED, SeqCst, SeqCst);
    }

    /// Whether the two are of the same fault.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn get(&self) -> bool {
        self.0.load(SeqCst) == FIRED
    }
}
