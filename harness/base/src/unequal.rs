//! A diff in place of the two dumps of a failed `assert_eq!`.
//!
//! That macro compares, formats both sides and panics, all on one thread. So `==` leaves an unequal
//! pair here, and the message of a panic gets their diff only if it ends in exactly their dumps.
//! `Debug` itself never changes, since a test may take a snapshot of it.

use std::cell::Cell;
use std::fmt::Debug;
use std::rc::Rc;

use crate::secret;

const HEADING: &str = "\ndifferences (- left, + right):\n";

trait Sides {
    fn dumps(&self) -> String;
    fn diff(&self) -> String;
}

struct Pair<T>(T, T, fn(&T, &T) -> String);

impl<T: Debug> Sides for Pair<T> {
    fn dumps(&self) -> String {
        format!("\n  left: {:?}\n right: {:?}", self.0, self.1)
    }

    fn diff(&self) -> String {
        self.2(&self.0, &self.1)
    }
}

thread_local! {
    /// The pair that this thread compared last, unless it was equal.
    static LAST: Cell<Option<Rc<dyn Sides>>> = const { Cell::new(None) };
}

/// For each `==` of a type that is cheap to clone. `diff` must not panic.
pub fn note<T: Clone + Debug + 'static>(
    is_equal: bool,
    left: &T,
    right: &T,
    diff: fn(&T, &T) -> String,
) {
    let pair = || Rc::new(Pair(left.clone(), right.clone(), diff)) as Rc<dyn Sides>;
    let _ = LAST.try_with(|last| last.set((!is_equal).then(pair)));
}

/// The `message` of a panic with a diff, if it is that of `assert_eq!` on the last pair.
pub(crate) fn with_diff(message: &str) -> Option<String> {
    if !message.starts_with("assertion `left == right` failed") {
        return None;
    }
    let pair = LAST.try_with(Cell::take).ok()??;
    LAST.set(Some(pair.clone()));
    // The right side may have shown that something in the left one is a secret.
    let (message, dumps) = (secret::hide(message), pair.dumps());
    let start = message.strip_suffix(&*secret::hide(&dumps))?;
    Some(format!("{start}{HEADING}{}", pair.diff()))
}

/// Whether a message is one that `with_diff` has made.
pub fn has_diff(message: &str) -> bool {
    message.contains(HEADING)
}
