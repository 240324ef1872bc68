//! The ways in which a test can have an `Output` read: sorted, and with or without its colours.

use std::borrow::Cow;

use harness_base::{sort, text};

use crate::scenario::Scenario;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct View {
    pub(super) colours: Colours,
    pub(super) is_sorted: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Colours {
    #[default]
    AsWritten,
    Tags,
    Dropped,
}

impl View {
    /// A stream with its real values.
    pub(super) fn real(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let bytes = match self.colours {
            Colours::Tags => text::with_tags(&String::from_utf8_lossy(bytes)).into_bytes().into(),
            _ => self.without_dropped(bytes),
        };
        if self.is_sorted { sorted(&bytes).into() } else { bytes }
    }

    /// For what must come before the placeholders, so that a colour stands in the way of no pattern.
    pub(super) fn without_dropped(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if self.colours == Colours::Dropped {
            text::without_styles(bytes).into()
        } else {
            bytes.into()
        }
    }

    /// [`text::whole_lines`] as a snapshot has them. The placeholders come first, since a tag or a new
    /// order would divide a secret. Sorting comes last, so that no value that varies decides it.
    pub(super) fn stable(self, lines: &str) -> String {
        let mut lines = Scenario::with_current_placeholders(lines);
        if self.colours == Colours::Tags {
            lines = text::between_remarks(&lines, &text::with_tags);
        }
        self.in_order(Scenario::current_filters().apply_to_lines(lines))
    }

    /// [`text::whole_lines`], sorted if they are to be.
    pub(super) fn in_order(self, lines: String) -> String {
        let sort = |own: &str| String::from_utf8_lossy(&sorted(own.as_bytes())).into();
        if self.is_sorted { text::between_remarks(&lines, &sort) } else { lines }
    }
}

/// By their bytes. The result ends in a line feed only if `bytes` do.
fn sorted(bytes: &[u8]) -> Vec<u8> {
    let body = bytes.strip_suffix(b"\n").unwrap_or(bytes);
    let mut lines = Vec::from_iter(body.split(|&byte| byte == b'\n'));
    sort::ascending(&mut lines);
    let mut sorted = lines.join(&b'\n');
    sorted.extend_from_slice(&bytes[body.len()..]);
    sorted
}
