//! What the subject talks to. This runs in the body.

pub(crate) mod attached;
pub(crate) mod duplex;
pub(crate) mod fault;
pub(crate) mod relay;
pub(crate) mod rule;
#[cfg(feature = "http")]
pub(crate) mod service;
pub(crate) mod stub;
pub(crate) mod worker;
