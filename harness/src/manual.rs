//! The manual. This module exists only in the API docs. Start with the [tutorial].

// Each name is that of a file in `docs/`, which is how `manual_page!` finds the target of a link.

#[doc = harness_macros::manual_page!("tutorial")]
pub mod tutorial {}

#[doc = harness_macros::manual_page!("tests")]
pub mod tests {}

#[doc = harness_macros::manual_page!("failures")]
pub mod failures {}

#[doc = harness_macros::manual_page!("cli")]
pub mod cli {}

#[doc = harness_macros::manual_page!("scripts")]
pub mod scripts {}

#[doc = harness_macros::manual_page!("servers")]
pub mod servers {}

#[doc = harness_macros::manual_page!("terminal")]
pub mod terminal {}

#[doc = harness_macros::manual_page!("fakes")]
pub mod fakes {}

#[doc = harness_macros::manual_page!("http")]
pub mod http {}

#[doc = harness_macros::manual_page!("isolation")]
pub mod isolation {}

#[doc = harness_macros::manual_page!("network")]
pub mod network {}

#[doc = harness_macros::manual_page!("processes")]
pub mod processes {}

#[doc = harness_macros::manual_page!("files")]
pub mod files {}

#[doc = harness_macros::manual_page!("crashes")]
pub mod crashes {}

#[doc = harness_macros::manual_page!("disks")]
pub mod disks {}

#[doc = harness_macros::manual_page!("chaos")]
pub mod chaos {}

#[doc = harness_macros::manual_page!("histories")]
pub mod histories {}

#[doc = harness_macros::manual_page!("clock")]
pub mod clock {}

#[doc = harness_macros::manual_page!("options")]
pub mod options {}

#[doc = harness_macros::manual_page!("evidence")]
pub mod evidence {}

#[doc = harness_macros::manual_page!("reasons")]
pub mod reasons {}

#[doc = harness_macros::manual_page!("guarantees")]
pub mod guarantees {}

#[doc = harness_macros::manual_page!("tools")]
pub mod tools {}

#[doc = harness_macros::manual_page!("migrating")]
pub mod migrating {}

#[doc = harness_macros::manual_page!("speed")]
pub mod speed {}

#[doc = harness_macros::manual_page!("duplex-protocol")]
pub mod duplex_protocol {}

/// The JSON Schema of the evidence.
///
/// ```json
#[doc = include_str!("../docs/evidence.schema.json")]
/// ```
pub mod evidence_schema {}
