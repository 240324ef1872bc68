//! `report.html`: one file with a failed test's findings, timeline, logs and screens.
//!
//! This module only gathers the data, as JSON. The scripts beside it draw the page, and `data.js`
//! has the shape of that JSON. Each text of the subject's has its secrets hidden here.

mod logs;
mod spare;

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use harness_sys::{self as sys, message};
use serde_json::Value;

use super::{Event, EventKind, Span, SpanLog, Timeline, object, seconds};
use crate::{Error, Secrets, files, secret, text};

pub use logs::{LogTimes, line_feeds};
pub use spare::{SpareLog, SpareLogs, restore};

pub const FILE: &str = "report.html";

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("data.js"),
    include_str!("dom.js"),
    include_str!("colours.js"),
    include_str!("screen.js"),
    include_str!("names.js"),
    include_str!("axis.js"),
    include_str!("bars.js"),
    include_str!("lanes.js"),
    include_str!("log.js"),
    include_str!("details.js"),
    include_str!("main.js"),
);

/// What only the body knows.
#[derive(Debug, Default)]
pub struct Exhibits {
    pub logs: Vec<LogTimes>,
    pub screens: Vec<LastScreen>,
    /// Every fixture's findings with their codes, even those that the test has read.
    pub findings: Vec<(String, Error)>,
    /// Those that are not in the warden's [`SpanLog`].
    pub spans: Vec<Span>,
    pub lanes: Vec<LaneNote>,
    /// For each kind of thing that there was no room for: its name, and how many of it.
    pub omitted: Vec<(String, usize)>,
}

message!(Exhibits { logs, screens, findings, spans, lanes, omitted });

/// What tells a lane from others of its kind.
#[derive(Clone, Debug)]
pub struct LaneNote {
    /// Both as in its events.
    pub source: String,
    pub instance: usize,
    pub remark: String,
    /// A process's command line.
    pub command: String,
    /// The test's statement that made it: its place, and its first line.
    pub place: String,
    pub code: String,
}

message!(LaneNote { source, instance, remark, command, place, code });

#[derive(Debug)]
pub struct LastScreen {
    pub name: String,
    pub columns: u16,
    /// With the sequences that colour it, and those that `screen.js` lists. A line that was wrapped
    /// is whole, so that a secret in it can be found.
    pub text: String,
}

message!(LastScreen { name, columns, text });

pub struct Page<'a> {
    pub test: &'a str,
    pub began: u64,
    /// The first cause comes first.
    pub causes: Vec<&'a Error>,
    /// The programs whose unasked endings were no failures.
    pub asides: Vec<&'a Error>,
    /// What the programs had last printed when the test failed.
    pub last_lines: String,
    pub timeline: &'a Timeline,
    pub spans: &'a SpanLog,
    pub exhibits: &'a Exhibits,
    /// The full evidence, with its secrets hidden.
    pub evidence: &'a Value,
}

impl Page<'_> {
    /// `folder` must have the logs by now.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let secrets = secret::known();
        let causes = Vec::from_iter(self.causes.iter().map(ToString::to_string));
        let (title, causes) = (text::html(self.test), text::html(&causes.join("\nthen ")));
        let date = text::date(SystemTime::now());
        let mut page = fill(TEMPLATE, &[&title, STYLE, &date, &causes, SCRIPT]);
        page += &element("data", &self.data(folder, &secrets));
        files::write_private(&folder.join(FILE), page.as_bytes())
    }

    fn data(&self, folder: &Path, secrets: &Secrets) -> Value {
        let (mut events, mut spans, mut screens) = (Vec::new(), Vec::new(), Vec::new());
        for event in &self.timeline.events {
            events.push(self.event(event, secrets));
        }
        for list in [&self.spans.all(), &self.exhibits.spans] {
            for span in list {
                spans.push(self.span(span, secrets));
            }
        }
        for LastScreen { name, columns, text } in &self.exhibits.screens {
            screens.push(object(&mut [
                ("name", secrets.hide(name).into()),
                ("columns", (*columns).into()),
                ("text", secrets.hide(text).into()),
            ]));
        }
        let (mut lanes, mut omitted) = (Vec::new(), object(&mut []));
        for LaneNote { source, instance, remark, command, place, code } in &self.exhibits.lanes {
            lanes.push(object(&mut [
                ("source", secrets.hide(source).into()),
                ("instance", (*instance).into()),
                ("remark", secrets.hide(remark).into()),
                ("command", secrets.hide(command).into()),
                ("place", place.as_str().into()),
                ("code", secrets.hide(code).into()),
            ]));
        }
        omitted["event"] = self.timeline.dropped.into();
        omitted["fault"] = self.spans.dropped().into();
        for (noun, count) in &self.exhibits.omitted {
            omitted[noun] = (*count).into();
        }
        let mut data = object(&mut [
            ("test", self.test.into()),
            ("ended", seconds(self.began, sys::now()).into()),
            ("findings", self.findings(secrets)),
            ("events", Value::Array(events)),
            ("spans", Value::Array(spans)),
            ("lanes", Value::Array(lanes)),
            ("omitted", omitted),
            ("logs", logs::read(&folder.join("logs"), &self.exhibits.logs, secrets)),
            ("screens", Value::Array(screens)),
            ("lastLines", secrets.hide(&self.last_lines).into()),
        ]);
        for key in &["verdict", "cleanup", "panics", "fixtures", "records"] {
            data[*key] = self.evidence[*key].clone();
        }
        data
    }

    /// The causes, and then the findings that are none.
    fn findings(&self, secrets: &Secrets) -> Value {
        let mut entries = Vec::new();
        for cause in &self.causes {
            entries.push(self.finding(cause, "cause", secrets));
        }
        for aside in &self.asides {
            entries.push(self.finding(aside, "aside", secrets));
        }
        for (_, finding) in &self.exhibits.findings {
            if !self.causes.iter().any(|cause| cause.is_same(finding)) {
                entries.push(self.finding(finding, "read", secrets));
            }
        }
        Value::Array(entries)
    }

    fn finding(&self, finding: &Error, role: &str, secrets: &Secrets) -> Value {
        let mut notes = Vec::new();
        for (label, fact) in finding.notes() {
            notes.push(Value::Array(vec![label.as_str().into(), secrets.hide(fact).into()]));
        }
        let coded = self.exhibits.findings.iter().find(|(_, other)| other.is_same(finding));
        object(&mut [
            ("at", seconds(self.began, finding.time()).into()),
            ("role", role.into()),
            ("process", finding.process().into()),
            ("code", coded.map(|(code, _)| code.clone()).into()),
            ("place", finding.blamed().map(|(file, line)| format!("{file}:{line}")).into()),
            ("message", secrets.hide(finding.message().trim_end()).into()),
            ("notes", Value::Array(notes)),
        ])
    }

    fn event(&self, event: &Event, secrets: &Secrets) -> Value {
        let text = match &event.kind {
            EventKind::Start(command) => format!("{}: {command}", event.text),
            _ => event.text.clone(),
        };
        Value::Array(vec![
            seconds(self.began, event.logged).into(),
            secrets.hide(&event.source).into(),
            event.instance.into(),
            event.start.into(),
            format!("{:?}", event.topic).to_lowercase().into(),
            secrets.hide(&text).into(),
        ])
    }

    fn span(&self, span: &Span, secrets: &Secrets) -> Value {
        Value::Array(vec![
            seconds(self.began, span.from).into(),
            seconds(self.began, span.to).into(),
            secrets.hide(&span.lane).into(),
            span.instance.into(),
            format!("{:?}", span.kind).to_lowercase().into(),
            secrets.hide(&span.text).into(),
            secrets.hide(&span.result).into(),
            span.is_marked.into(),
        ])
    }
}

/// The `template`, with one of the `parts` for each `{{}}`.
pub fn fill(template: &str, parts: &[&str]) -> String {
    let mut filled = String::new();
    for (index, piece) in template.split("{{}}").enumerate() {
        filled += piece;
        filled += parts.get(index).unwrap_or(&"");
    }
    filled
}

/// Adds what only the runner knows to the page in `folder`.
pub fn complete(folder: &Path, run: &Value) -> io::Result<()> {
    let mut page = fs::read(folder.join(FILE))?;
    page.extend_from_slice(element("run", run).as_bytes());
    files::write_private(&folder.join(FILE), &page)
}

/// With no `<` in it, no text can end the element or begin another.
fn element(id: &str, data: &Value) -> String {
    let data = data.to_string().replace('<', r"\u003c");
    format!("<script type=\"application/json\" id=\"{id}\">{data}</script>\n")
}
