//! Claims about the subject. This runs in the body.

pub(crate) mod crash;
pub(crate) mod deny;
pub(crate) mod effects;
pub(crate) mod invariant;
mod literal;
pub(crate) mod soak;
