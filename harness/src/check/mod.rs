//! Claims about the subject. This runs in the body.

pub(crate) mod deny;
pub(crate) mod invariant;
pub(crate) mod soak;
