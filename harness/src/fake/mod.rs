//! What the subject talks to. This runs in the body.

mod accept;
pub(crate) mod attached;
pub(crate) mod duplex;
pub(crate) mod engine;
pub(crate) mod proxy;
pub(crate) mod relay;
#[cfg(feature = "http")]
pub(crate) mod service;
pub(crate) mod stub;
pub(crate) mod worker;
