//! What is known of one call to a stub.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use harness_base::{debug, text};
use harness_sys::Pid;

use crate::relay::{Relay, Variables};

/// One call to a stub, as it stood when this was taken.
#[derive(Clone)]
pub struct StubCall {
    launch: Arc<CallInfo>,
    pub(super) stdin: Vec<u8>,
    /// A raw wait status.
    pub(super) status: Option<i32>,
    pub(super) passed_through: bool,
}

struct CallInfo {
    program: String,
    arguments: Vec<OsString>,
    lossy: Vec<String>,
    dir: PathBuf,
    variables: Variables,
    pid: Pid,
}

impl StubCall {
    pub(super) fn new(program: &str, relay: &Relay, variables: Variables) -> Self {
        let mut lossy = Vec::new();
        for word in &relay.hello().arguments {
            lossy.push(word.to_string_lossy().into());
        }
        let launch = CallInfo {
            program: program.into(),
            arguments: relay.hello().arguments.to_vec(),
            lossy,
            dir: relay.hello().dir.clone(),
            variables,
            pid: relay.peer().pid,
        };
        Self { launch: Arc::new(launch), stdin: Vec::new(), status: None, passed_through: false }
    }

    /// The stub's name.
    pub fn program(&self) -> &str {
        &self.launch.program
    }

    /// The arguments, without the program's name. Bytes that are not UTF-8 become U+FFFD.
    pub fn args(&self) -> &[String] {
        &self.launch.lossy
    }

    /// The arguments, exactly.
    pub fn args_os(&self) -> &[OsString] {
        &self.launch.arguments
    }

    /// The working directory; empty if it had been removed.
    pub fn dir(&self) -> &Path {
        &self.launch.dir
    }

    /// A variable, if the call had it and it is UTF-8.
    pub fn env(&self, name: &str) -> Option<&str> {
        self.env_os(name)?.to_str()
    }

    /// A variable, exactly.
    pub fn env_os(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.launch.variables.get(name.as_ref())
    }

    /// The process that the caller launched.
    pub fn pid(&self) -> u32 {
        self.launch.pid as u32
    }

    /// The first MiB of what the stub has read. It reads only when its rule says so.
    pub fn stdin(&self) -> &[u8] {
        &self.stdin
    }

    /// How the stub chose to end. It is `None` while the stub runs, if something else ended it, and
    /// if the call was passed through.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status.map(ExitStatus::from_raw)
    }

    /// Whether the call was [handed to the real program](super::StubRule::pass_through).
    pub fn passed_through(&self) -> bool {
        self.passed_through
    }

    pub(super) fn words(&self) -> Vec<String> {
        let mut words = vec![self.program().to_owned()];
        for word in self.args_os() {
            words.push(text::lossless(word));
        }
        words
    }

    /// The command line, cut to suit a message.
    pub(super) fn line(&self) -> String {
        text::excerpt(&text::line_of(&self.words()), 500)
    }
}

debug!(StubCall, |it| "StubCall({})", it.line());

pub(super) fn words(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<OsString> {
    let mut all = Vec::new();
    for word in words {
        all.push(word.as_ref().to_owned());
    }
    all
}
