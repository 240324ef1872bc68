//! The disk faults that are in force.

use std::collections::BTreeMap;
use std::path::PathBuf;

use harness_base::protocol::observe::{FaultSpec, Faulted, Harm};
use harness_sys::{Call, Made, Tracee};

use super::region::real;

/// By their numbers, each with its real path.
#[derive(Default)]
pub(super) struct Faults(BTreeMap<usize, (FaultSpec, PathBuf)>);

impl Faults {
    pub(super) fn set(&mut self, number: usize, fault: FaultSpec) {
        let path = real(fault.path.as_path());
        self.0.insert(number, (fault, path));
    }

    /// Takes in the links that the test may have made since.
    pub(super) fn refresh(&mut self) {
        self.0.values_mut().for_each(|(fault, path)| *path = real(fault.path.as_path()));
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Counts the call. Returns the fault that has had an effect on it, and the `errno` to fail it with.
    pub(super) fn apply(
        &mut self,
        call: &Call,
        tracee: &mut Tracee,
    ) -> (Option<usize>, Option<i32>) {
        let (kind, places) = match call {
            Call::Open { place, .. } | Call::Create { place, made: Made::Open } => {
                (Faulted::Open, [place; 2])
            }
            Call::Write(place, _) | Call::Allocate { place, .. } | Call::Reflink(place) => {
                (Faulted::Write, [place; 2])
            }
            Call::Sync(place, _) => (Faulted::Sync, [place; 2]),
            Call::SyncMapped(mapping) => (Faulted::Sync, [&mapping.place; 2]),
            Call::Rename { from, to, .. } => (Faulted::Rename, [from, to]),
            _ => return (None, None),
        };
        let mut outcome = (None, None);
        for (number, (fault, path)) in &mut self.0 {
            if fault.call != kind || !places.iter().any(|place| place.path.starts_with(&path)) {
                continue;
            } else if matches!(call, Call::Reflink(_)) {
                // As on most file systems. The program then writes, and meets the fault there.
                return (None, Some(libc::EOPNOTSUPP));
            } else if fault.skip > 0 {
                fault.skip -= 1;
            } else if fault.calls > 0 && outcome.0.is_none() {
                outcome = match fault.harm {
                    Harm::Errno(errno) => (Some(*number), Some(errno)),
                    Harm::Short(limit)
                        if matches!(call, Call::Write(..)) && tracee.shorten(limit) =>
                    {
                        (Some(*number), None)
                    }
                    Harm::Short(_) => continue,
                };
                fault.calls -= 1;
            }
        }
        outcome
    }
}
