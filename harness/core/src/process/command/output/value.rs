//! What a program wrote, and how it ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

use harness_base::{Read, Reading, Tail, text};
use harness_sys as sys;

use crate::scenario::Scenario;

const CANNOT_RUN: [&str; 3] = ["not found", "No such file or directory", "Permission denied"];
const STDOUT: &str = "----- stdout -----";
const STDERR: &str = "----- stderr -----";
const SCREEN: &str = "----- screen -----";
const END: &str = "----- end -----";

/// What a program wrote, and how it ended.
///
/// It displays as its status and both streams, with the evidence's placeholders, which is made for
/// [snapshots](manual/cli/index.html#output). It converts into a `std::process::Output`.
///
/// ```
/// # async fn example(s: harness::Scenario) -> harness::Result {
/// let output = s.command("sh").args(["-c", "pwd; echo no config >&2; exit 2"]).output().await?;
/// insta::assert_snapshot!(output, @r"
/// status: exit 2
/// ----- stdout -----
/// [dir]
/// ----- stderr -----
/// no config
/// ");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Output {
    status: i32,
    stdout: Captured,
    stderr: Captured,
    /// What its terminal showed, if it had one.
    screen: Option<String>,
    /// Where its stdout went, if that was not captured.
    stdout_remark: Option<String>,
    /// It had a terminal, and that was not its stdout.
    has_stdout_beside_screen: bool,
    abandoned: Vec<String>,
    reading: Reading,
}

#[derive(Clone)]
struct Captured {
    bytes: Vec<u8>,
    truncated: bool,
    /// The bytes as text, if they are not UTF-8 as they stand.
    repaired: OnceLock<String>,
}

impl Captured {
    fn of(tail: &Tail) -> Self {
        let (bytes, truncated) = (tail.bytes().to_vec(), tail.is_truncated());
        Self { bytes, truncated, repaired: OnceLock::new() }
    }

    fn text(&self) -> &str {
        let repair =
            |_| &**self.repaired.get_or_init(|| String::from_utf8_lossy(&self.bytes).into());
        str::from_utf8(&self.bytes).unwrap_or_else(repair)
    }
}

impl Output {
    pub(crate) fn new(
        status: i32,
        streams: [&Tail; 2],
        screen: Option<String>,
        abandoned: Vec<String>,
        reading: Reading,
    ) -> Self {
        let [stdout, stderr] = streams.map(Captured::of);
        let (stdout_remark, has_stdout_beside_screen) = (None, false);
        Self {
            status,
            stdout,
            stderr,
            screen,
            stdout_remark,
            has_stdout_beside_screen,
            abandoned,
            reading,
        }
    }

    pub(crate) fn with_stdout(
        self,
        stdout_remark: Option<String>,
        has_stdout_beside_screen: bool,
    ) -> Self {
        Self { stdout_remark, has_stdout_beside_screen, ..self }
    }

    /// An empty text in place of what went elsewhere would pass many a check.
    #[track_caller]
    fn captured_stdout(&self) -> &Captured {
        if let Some(remark) = &self.stdout_remark {
            panic!("the program's stdout was {remark}");
        }
        self.read(&self.stdout)
    }

    fn read<'a>(&self, stream: &'a Captured) -> &'a Captured {
        if stream.truncated {
            self.reading.note(Read::CutText);
        }
        stream
    }

    /// How the program itself ended. For a daemon, that is the process which launched it, unless
    /// the daemon crashed or failed: then it is the daemon's status.
    ///
    /// If a program was unsuccessful, the test must ask this or [`code`](Self::code), or display
    /// the output, as a snapshot does. Reading only its streams fails the test.
    pub fn status(&self) -> ExitStatus {
        self.reading.note(Read::Ending);
        ExitStatus::from_raw(self.status)
    }

    /// The program's exit code; `None` if a signal ended it.
    pub fn code(&self) -> Option<i32> {
        self.reading.note(Read::Code);
        self.status().code()
    }

    /// The same, when it is not the test that asks.
    pub(crate) fn exit_code(&self) -> Option<i32> {
        ExitStatus::from_raw(self.status).code()
    }

    /// Whether a shell, `env` or the loader has ended it because something could not be run.
    pub(crate) fn found_no_program(&self) -> bool {
        let says = |stream: &Captured| {
            CANNOT_RUN.iter().any(|words| sys::find(&stream.bytes, words.as_bytes()).is_some())
        };
        matches!(self.exit_code(), Some(126 | 127)) && (says(&self.stdout) || says(&self.stderr))
    }

    /// Stdout as text, with U+FFFD for anything that is not UTF-8.
    ///
    /// # Panics
    ///
    /// If stdout was [sent elsewhere](crate::process::command::Command::stdout_to).
    #[track_caller]
    pub fn stdout(&self) -> &str {
        self.captured_stdout().text()
    }

    /// Stderr as text, with U+FFFD for anything that is not UTF-8.
    pub fn stderr(&self) -> &str {
        self.read(&self.stderr).text()
    }

    /// Stdout as it was written.
    #[track_caller]
    pub fn stdout_bytes(&self) -> &[u8] {
        &self.captured_stdout().bytes
    }

    /// Stderr as it was written.
    pub fn stderr_bytes(&self) -> &[u8] {
        &self.read(&self.stderr).bytes
    }

    /// Whether either stream passed its [limit](crate::process::command::Command::output_limit), so that only its end is here.
    pub fn truncated(&self) -> bool {
        self.reading.note(Read::Truncated);
        self.is_cut()
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.stdout.truncated || self.stderr.truncated
    }

    /// The command lines of the processes that outlived the program when it was stopped.
    ///
    /// The harness ended them. They are a leak that fails the test, unless the test asks this.
    pub fn abandoned(&self) -> &[String] {
        self.reading.note(Read::Abandoned);
        &self.abandoned
    }

    pub(crate) fn is_success(&self) -> bool {
        self.status == 0
    }

    #[doc(hidden)]
    pub fn status_text(&self) -> String {
        text::status(self.status)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // It shows the ending, and where a start is missing.
        [Read::Ending, Read::Code, Read::Truncated]
            .into_iter()
            .for_each(|it| self.reading.note(it));
        let lines = |stream: &Captured| text::whole_lines(&stream.bytes, stream.truncated);
        let stdout = || match &self.stdout_remark {
            Some(remark) => format!("\\ {remark}"),
            None => lines(&self.stdout),
        };
        let sections = match &self.screen {
            Some(screen) if self.has_stdout_beside_screen => {
                vec![(STDOUT, stdout()), (SCREEN, screen.clone())]
            }
            Some(screen) => vec![(SCREEN, screen.clone())],
            None => vec![(STDOUT, stdout()), (STDERR, lines(&self.stderr))],
        };
        let mut shown = format!("status: {}\n", self.status_text());
        for (heading, text) in sections {
            shown.extend([heading, "\n"]);
            let text = Scenario::with_current_placeholders(&text);
            for line in text::escaped(&Scenario::current_filters().apply_to_lines(text)).lines() {
                let is_heading =
                    [STDOUT, STDERR, SCREEN, END].contains(&line.trim_start_matches('\\'));
                shown.extend([if is_heading { "\\" } else { "" }, line, "\n"]);
            }
        }
        f.write_str(&shown)?;
        // insta ignores space at the end of a snapshot.
        if shown.trim_end().len() + 1 < shown.len() { writeln!(f, "{END}") } else { Ok(()) }
    }
}

impl From<Output> for std::process::Output {
    #[track_caller]
    fn from(output: Output) -> Self {
        Self {
            status: output.status(),
            stdout: output.stdout_bytes().into(),
            stderr: output.stderr_bytes().into(),
        }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stdout = || text::excerpt(&text::lossless_bytes(&self.stdout.bytes), 2000);
        f.debug_struct("Output")
            .field("status", &self.status_text())
            .field("stdout", &self.stdout_remark.clone().unwrap_or_else(stdout))
            .field("stderr", &text::excerpt(&text::lossless_bytes(&self.stderr.bytes), 2000))
            .field("truncated", &self.is_cut())
            .field("abandoned", &self.abandoned)
            .finish()
    }
}
