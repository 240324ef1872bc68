//! `report.html`: one file with a failed test's findings, timeline, logs and screens.
//!
//! This module only gathers the data, as JSON. The scripts beside it draw the page, and `data.js`
//! has the shape of that JSON. Each text of the subject's has its secrets hidden here.

mod logs;

use std::fs;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Event, EventKind, Timeline, seconds};
use crate::base::{Error, Secrets, files, secret, text};
use crate::sys;

pub use logs::LogTimes;

pub const FILE: &str = "report.html";

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("data.js"),
    include_str!("dom.js"),
    include_str!("colours.js"),
    include_str!("axis.js"),
    include_str!("lanes.js"),
    include_str!("log.js"),
    include_str!("details.js"),
    include_str!("main.js"),
);

/// What only the body knows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exhibits {
    pub logs: Vec<LogTimes>,
    pub screens: Vec<LastScreen>,
    /// Every fixture's findings with their codes, even those that the test has read.
    pub findings: Vec<(String, Error)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LastScreen {
    pub name: String,
    pub columns: u16,
    /// With the sequences that colour it. A line that was wrapped is whole.
    pub text: String,
}

pub struct Page<'a> {
    pub test: &'a str,
    pub began: u64,
    /// The first cause comes first.
    pub causes: Vec<&'a Error>,
    /// What the programs had last printed when the test failed.
    pub last_lines: String,
    pub timeline: &'a Timeline,
    pub exhibits: &'a Exhibits,
    /// The full evidence, with its secrets hidden.
    pub evidence: &'a Value,
}

impl Page<'_> {
    /// `folder` must have the logs by now.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let secrets = secret::known();
        let screen = |LastScreen { name, columns, text }: &LastScreen| {
            json!({
                "name": secrets.hide(name), "columns": columns, "text": secrets.hide(text),
            })
        };
        let data = json!({
            "test": self.test,
            "ended": seconds(self.began, sys::now()),
            "findings": self.findings(&secrets),
            "events": Vec::from_iter(self.timeline.events.iter().map(|it| self.event(it, &secrets))),
            "dropped": self.timeline.dropped,
            "logs": logs::read(&folder.join("logs"), &self.exhibits.logs, &secrets),
            "screens": Vec::from_iter(self.exhibits.screens.iter().map(screen)),
            "lastLines": secrets.hide(&self.last_lines),
            "verdict": self.evidence["verdict"],
            "cleanup": self.evidence["cleanup"],
            "panics": self.evidence["panics"],
            "fixtures": self.evidence["fixtures"],
            "records": self.evidence["records"],
        });
        let causes = Vec::from_iter(self.causes.iter().map(ToString::to_string));
        let (title, causes) = (text::html(self.test), text::html(&causes.join("\nthen ")));
        let mut parts = [&title, STYLE, &causes, SCRIPT].into_iter();
        let page =
            TEMPLATE.split("{{}}").flat_map(|piece| [piece, parts.next().unwrap_or_default()]);
        let page = String::from_iter(page) + &element("data", &data);
        files::write_private(&folder.join(FILE), page.as_bytes())
    }

    /// The causes, and then the findings that are none.
    fn findings(&self, secrets: &Secrets) -> Vec<Value> {
        let coded = &self.exhibits.findings;
        let others = coded.iter().map(|(_, finding)| finding);
        let others = others.filter(|it| !self.causes.iter().any(|cause| cause.is_same(it)));
        let entry = |(index, finding): (usize, &Error)| {
            let notes = finding.notes().iter().map(|(label, fact)| (label, secrets.hide(fact)));
            json!({
                "at": seconds(self.began, finding.time()),
                "isCause": index < self.causes.len(),
                "code": coded.iter().find(|(_, it)| it.is_same(finding)).map(|(code, _)| code),
                "place": finding.blamed().map(|(file, line)| format!("{file}:{line}")),
                "message": secrets.hide(finding.message().trim_end()),
                "notes": Vec::from_iter(notes),
            })
        };
        self.causes.iter().copied().chain(others).enumerate().map(entry).collect()
    }

    fn event(&self, event: &Event, secrets: &Secrets) -> Value {
        let text = match &event.kind {
            EventKind::Start(command) => format!("{}: {command}", event.text),
            _ => event.text.clone(),
        };
        let (source, text) = (secrets.hide(&event.source), secrets.hide(&text));
        json!([
            seconds(self.began, event.logged),
            source,
            event.instance,
            event.start,
            event.topic,
            text
        ])
    }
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
