//! The processes above this one, among which nextest may be.

use harness_sys::{self as sys, Pid, Proc};

/// This process and those above it. Past a warden is another test, of which this whole run is a part.
pub(crate) fn lineage() -> impl Iterator<Item = Proc> {
    let me = sys::inspect(std::process::id() as Pid);
    std::iter::successors(me, |row| sys::inspect(row.parent))
        .take(17)
        .take_while(|row| !row.is_warden())
}

pub(crate) fn is_nextest(row: &Proc) -> bool {
    sys::find(&row.name, b"nextest").is_some()
}
