//! The values that a fixture leaves in its JSON for the renderer to resolve.
//!
//! Only this file knows how one is written there: as `{KEY: [kind, contents]}`.

use std::sync::OnceLock;

use harness_sys::Id;
use serde_json::{Value, json};

use crate::evidence::{Placeholders, object};
use crate::secret;

/// No record or message has it by chance.
const KEY: &str = "\0harness\0mark";

/// Each is described at the function of its name.
pub(super) enum Mark<'a> {
    Pid(&'a Value),
    Line(&'a Value),
    Lines(&'a str),
    Filtered(&'a Value),
    Set(&'a [Value]),
    Calls(Vec<Call<'a>>),
    /// An index into the list of [`Placeholders`].
    Later(usize),
}

pub(super) struct Call<'a> {
    pub(super) began: u64,
    pub(super) ended: u64,
    pub(super) content: &'a Value,
}

impl<'a> Mark<'a> {
    pub(super) fn of(value: &'a Value) -> Option<Self> {
        let [Value::String(kind), contents] = &value.get(KEY)?.as_array()?[..] else { return None };
        Some(match (kind.as_str(), contents) {
            ("pid", id) => Self::Pid(id),
            ("line", words) => Self::Line(words),
            ("lines", Value::String(text)) => Self::Lines(text),
            ("filtered", value) => Self::Filtered(value),
            ("set", Value::Array(lines)) => Self::Set(lines),
            ("later", index) => Self::Later(index.as_u64()? as usize),
            ("calls", Value::Array(rows)) => {
                let mut calls = Vec::new();
                for row in rows {
                    calls.push(Call {
                        began: row[0].as_u64()?,
                        ended: row[1].as_u64()?,
                        content: &row[2],
                    });
                }
                Self::Calls(calls)
            }
            _ => return None,
        })
    }
}

fn mark(kind: &str, contents: Value) -> Value {
    object(&mut [(KEY, Value::Array(vec![kind.into(), contents]))])
}

/// Whether `value` means something only in the stable form.
pub fn is_mark(value: &Value) -> bool {
    value.get(KEY).is_some()
}

/// A process, which becomes `[pid-1]`, `[pid-2]`... in order of appearance.
pub fn pid(id: Id) -> Value {
    mark("pid", json!({ "pid": id.pid, "start": id.start }))
}

/// An argument list, which becomes one line, quoted where a word needs it.
pub fn line(words: impl IntoIterator<Item = String>) -> Value {
    let words = Vec::from_iter(words);
    secret::notice_words(&words);
    mark("line", words.into())
}

/// What a program wrote, which becomes a list of its lines. Placeholders and filters apply first,
/// since either may span lines.
pub fn lines(text: &str) -> Value {
    mark("lines", text.into())
}

/// A value of the test's own, to whose strings its filters apply.
pub fn filtered(value: Value) -> Value {
    mark("filtered", value)
}

/// Lines that become a sorted list, in which those that read alike stand once.
pub fn set(lines: Vec<String>) -> Value {
    mark("set", lines.into())
}

/// Calls, each with the times at which it began and ended (`u64::MAX` if it has not). They become
/// a list in order of time, in which calls that overlapped are sorted by their content.
pub fn calls(calls: impl IntoIterator<Item = (u64, u64, Value)>) -> Value {
    let mut rows = Vec::new();
    for (began, ended, content) in calls {
        rows.push(row(began, ended, content));
    }
    mark("calls", Value::Array(rows))
}

/// Values whose order means nothing. They become a list that is sorted by their content.
pub fn unordered(values: impl IntoIterator<Item = Value>) -> Value {
    let mut rows = Vec::new();
    for content in values {
        rows.push(row(0, u64::MAX, content));
    }
    mark("calls", Value::Array(rows))
}

fn row(began: u64, ended: u64, content: Value) -> Value {
    Value::Array(vec![began.into(), ended.into(), content])
}

impl Placeholders {
    /// A text that is costly, such as a digest. It is made only if the stable form is read, with
    /// the placeholders as they are by then.
    pub fn later(&mut self, make: Box<dyn Fn(&Self) -> String + Send + Sync>) -> Value {
        self.later.push((make.into(), OnceLock::new()));
        mark("later", (self.later.len() - 1).into())
    }
}
