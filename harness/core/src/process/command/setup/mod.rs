//! What is settled before a command starts.
//!
//! | File | Holds |
//! |---|---|
//! | `environment` | its variables, and exactly what is executed |
//! | `script` | why a script cannot run |
//! | `unprivileged` | running as an ordinary user |
//! | `limits` | limits on its descriptors and its files |
//! | `host` | running on a host of an isolated test |
//! | `fence` | keeping it to loopback |
//! | `from_std` | a command made of the standard library's |
//! | `cargo` | an executable that cargo must build first |
//! | `deferred` | a command that the test's warden runs at the end |

pub(super) mod cargo;
pub(super) mod deferred;
pub(super) mod environment;
pub(super) mod fence;
pub(super) mod from_std;
pub(super) mod host;
pub(super) mod limits;
pub(super) mod script;
pub(super) mod unprivileged;
