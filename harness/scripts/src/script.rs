//! What a script says, in either format.

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use harness_base::Signal;

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) steps: Vec<Step>,
    pub(crate) files: Files,
    /// The first line of a block that looks as if it had steps, and is not run.
    pub(crate) passed_over: Option<u32>,
}

impl Script {
    /// Whether it goes beyond trycmd's format, and so is free of trycmd's rules.
    pub(crate) fn has_words(&self) -> bool {
        self.steps.iter().any(|step| !matches!(&step.action, Action::Run(it) if !it.may_crash))
    }
}

/// trycmd's `fs`. The paths are from the script's folder.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) base: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) sandbox: Option<bool>,
}

pub(crate) struct Step {
    pub(crate) line: u32,
    pub(crate) action: Action,
    /// The name of the started program that it is for, if not the latest.
    pub(crate) target: Option<String>,
    pub(crate) status: Option<Status>,
    pub(crate) status_place: StatusPlace,
    /// What a command is to print on stdout, or the text below a word.
    pub(crate) text: Option<Text>,
    pub(crate) stderr: Option<Text>,
}

pub(crate) enum Action {
    Run(Box<Invocation>),
    Start(Box<Invocation>),
    /// It serves the start before it.
    Ready(Readiness),
    Write(String),
    Stub(Vec<String>),
    Tree(String),
    Expect(Option<String>),
    SendText(Option<String>),
    #[cfg_attr(not(feature = "terminal"), allow(dead_code))]
    SendKeys(Vec<String>),
    CloseStdin,
    Signal(Signal),
    Screen,
    Wait,
    Stop,
}

pub(crate) enum Readiness {
    Port(String),
    Socket(String),
    File(String),
}

#[derive(Default)]
pub(crate) struct Invocation {
    pub(crate) program: Program,
    pub(crate) arguments: Vec<String>,
    pub(crate) clears_env: bool,
    /// What is set, or removed.
    pub(crate) env: Vec<(String, Option<String>)>,
    pub(crate) stdin: Option<Vec<u8>>,
    pub(crate) merges_stderr: bool,
    /// Its output is compared byte for byte.
    pub(crate) is_binary: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) may_crash: bool,
    pub(crate) has_terminal: bool,
}

#[derive(Default)]
pub(crate) enum Program {
    /// The package's own.
    #[default]
    Usual,
    Named(String),
    /// From the package's folder.
    At(PathBuf),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Code(i32),
    Failed,
    Interrupted,
    Skipped,
}

impl Status {
    pub(crate) fn named(word: &str) -> Option<Self> {
        match word {
            "success" => Some(Self::Code(0)),
            "failed" => Some(Self::Failed),
            "interrupted" => Some(Self::Interrupted),
            "skipped" => Some(Self::Skipped),
            _ => None,
        }
    }

    pub(crate) fn allows(self, status: ExitStatus) -> bool {
        match self {
            Self::Code(code) => status.code() == Some(code),
            Self::Failed => status.code().is_some_and(|code| code != 0),
            Self::Interrupted => status.code().is_none(),
            Self::Skipped => false,
        }
    }

    pub(crate) fn describe(self) -> String {
        match self {
            Self::Code(0) => "success".into(),
            Self::Code(code) => format!("code {code}"),
            Self::Failed => "an error code".into(),
            Self::Interrupted => "an end by a signal".into(),
            Self::Skipped => "no run".into(),
        }
    }
}

/// Where an exit code is written, or would be.
pub(crate) enum StatusPlace {
    /// A line `? 2`.
    Line(Range<usize>),
    /// The number of TOML's `status.code`.
    Number(Range<usize>),
    /// The whole value of TOML's `status`.
    Value(Range<usize>),
    /// Where a key can be added to a TOML file.
    NewKey(usize),
}

pub(crate) enum Text {
    /// The lines below a step, as they stand in the script, and the length of the fence around them.
    Below(Range<usize>, usize),
    /// A TOML string, and where it stands with its quotes.
    Quoted(String, Range<usize>),
    /// A file beside the script.
    File(PathBuf),
    /// A file of the `.out` folder, in which a BOM is the program's and not an editor's.
    Made(PathBuf),
}
