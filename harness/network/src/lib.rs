//! The network of an isolated test. It runs in the body.
#![allow(missing_docs, reason = "`.ci/docs` checks the items that `harness` shows")]
