//! What a program wrote, and how it ended.

use std::borrow::Cow;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use harness_base::{Read, Reading, Tail, secret, text, unequal};
use harness_sys as sys;

use super::view::{Colours, View};
use crate::scenario::Scenario;

const CANNOT_RUN: [&str; 3] = ["not found", "No such file or directory", "Permission denied"];
const STDOUT: &str = "----- stdout -----";
const STDERR: &str = "----- stderr -----";
const SCREEN: &str = "----- screen -----";
const HEADINGS: [&str; 3] = [STDOUT, STDERR, SCREEN];
const END: &str = "----- end -----";

/// What a program wrote, and how it ended.
///
/// It displays as its status and both streams, with the placeholders and filters that are known by
/// then, which is made for [snapshots](manual/cli/index.html). It converts into a `std::process::Output`.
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
///
/// The display spells out whatever a snapshot would hide:
///
/// | You see | It means |
/// |---|---|
/// | `\ no newline at the end` | The line above has no line feed. |
/// | `\ the start is missing` | The stream passed the command's `output_limit`. |
/// | `\r`, `\u{1b}`, `\xff` | The stream has a control character, or a byte that is not UTF-8. |
/// | `----- end -----` | The output ends in spaces or empty lines, which insta would otherwise ignore. |
///
/// # Comparing
///
/// Two outputs are equal if their statuses and the streams or screens that they display are, as they
/// really were: no placeholder or filter applies. A failed `assert_eq!` shows the lines that differ.
/// Comparing panics if either stdout was [sent elsewhere](crate::process::command::Command::stdout_to).
///
/// Two runs that fail alike are equal too. So `==` does not count as checking an unsuccessful
/// [`status`](Self::status), unless the test has checked that of the other side before.
///
/// # Views
///
/// [`sorted_lines`](Self::sorted_lines), [`without_colors`](Self::without_colors) and
/// [`styled`](Self::styled) each return an `Output` whose streams read another way: when it is displayed or
/// compared, and from methods such as [`stdout`](Self::stdout). They can be chained in any order, and
/// `without_colors` wins over `styled`. Checking the status of a view counts for the original too.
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
    pub(crate) peak_memory: Option<u64>,
    reading: Reading,
    view: View,
}

#[derive(Clone)]
struct Captured {
    written: Arc<Vec<u8>>,
    /// The bytes of a view.
    viewed: Option<Arc<Vec<u8>>>,
    truncated: bool,
    /// The bytes as text, if they are not UTF-8 as they stand.
    repaired: OnceLock<String>,
}

impl Captured {
    fn of(tail: &Tail) -> Self {
        let (written, truncated) = (Arc::new(tail.bytes().to_vec()), tail.is_truncated());
        Self { written, viewed: None, truncated, repaired: OnceLock::new() }
    }

    fn seen_as(&self, view: View) -> Self {
        let viewed = Some(Arc::new(view.real(&self.written).into_owned()));
        Self { viewed, repaired: OnceLock::new(), ..self.clone() }
    }

    fn bytes(&self) -> &[u8] {
        self.viewed.as_ref().unwrap_or(&self.written)
    }

    fn text(&self) -> &str {
        let repair =
            |_| &**self.repaired.get_or_init(|| String::from_utf8_lossy(self.bytes()).into());
        str::from_utf8(self.bytes()).unwrap_or_else(repair)
    }

    /// The bytes for a message. A view may divide a secret, so those are hidden before it.
    fn to_quote(&self, view: View) -> Cow<'_, [u8]> {
        match self.viewed {
            Some(_) => view.real(&secret::hide_bytes(&self.written)).into_owned().into(),
            None => self.bytes().into(),
        }
    }
}

/// What stands under one heading of the display.
enum Section<'a> {
    Stream(&'a Captured),
    /// As [`text::whole_lines`].
    Screen(&'a str),
    /// The harness's word on a stream that it did not capture.
    Remark(&'a str),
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
            peak_memory: None,
            reading,
            view: View::default(),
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
            CANNOT_RUN.iter().any(|words| sys::find(&stream.written, words.as_bytes()).is_some())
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

    /// Stdout as bytes.
    #[track_caller]
    pub fn stdout_bytes(&self) -> &[u8] {
        self.captured_stdout().bytes()
    }

    /// Stderr as bytes.
    pub fn stderr_bytes(&self) -> &[u8] {
        self.read(&self.stderr).bytes()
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

    /// A [view](Self#views) with the lines of each stream sorted by their bytes, for a program that
    /// prints them in any order. A display sorts them after the placeholders and filters.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("printf").arg(r"pear\napple\n").run().await?;
    /// assert_eq!(output.sorted_lines().stdout(), "apple\npear\n");
    /// # Ok(()) }
    /// ```
    #[must_use = "it returns a view, and leaves this output as it is"]
    pub fn sorted_lines(&self) -> Self {
        self.seen_as(View { is_sorted: true, ..self.view })
    }

    /// A [view](Self#views) without colours and attributes such as bold. Other escape sequences, such as
    /// those that move the cursor, stay.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("printf").arg(r"\033[1;31merror\033[0m: no input").run().await?;
    /// assert_eq!(output.without_colors().stdout(), "error: no input");
    /// # Ok(()) }
    /// ```
    #[must_use = "it returns a view, and leaves this output as it is"]
    pub fn without_colors(&self) -> Self {
        self.seen_as(View { colours: Colours::Dropped, ..self.view })
    }

    /// A [view](Self#views) with colours and attributes as tags, such as `<bold red on-white>error</>`.
    ///
    /// The tags are those of a terminal's styled screen. They say how the text looks, whichever sequences
    /// made it so, and each ends with its line. Filters see the tags. Other escape sequences stay, and a
    /// byte that is not UTF-8 becomes U+FFFD except in a display.
    ///
    /// A style that is on at the end of a stream would stay on in the user's terminal. The last line then
    /// ends in an empty tag such as `<still red></>`.
    ///
    /// # Panics
    ///
    /// If the program ran in a terminal, since the output has only the plain text of that screen. Use
    /// the terminal's `styled_screen()`.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("printf").arg(r"\033[1;31merror\033[0m: no input").run().await?;
    /// assert_eq!(output.styled().stdout(), "<bold red>error</>: no input");
    /// # Ok(()) }
    /// ```
    #[must_use = "it returns a view, and leaves this output as it is"]
    #[track_caller]
    pub fn styled(&self) -> Self {
        // A screen with no tags would pass for a program that uses no colours.
        assert!(
            self.screen.is_none(),
            "a terminal's output has no styles; use its `styled_screen()`"
        );
        match self.view.colours {
            Colours::Dropped => self.clone(),
            _ => self.seen_as(View { colours: Colours::Tags, ..self.view }),
        }
    }

    fn seen_as(&self, view: View) -> Self {
        let (stdout, stderr) = (self.stdout.seen_as(view), self.stderr.seen_as(view));
        Self { stdout, stderr, view, ..self.clone() }
    }

    /// What it displays under `heading`, if it has that.
    fn section(&self, heading: &str) -> Option<Section<'_>> {
        match (heading, &self.screen) {
            (STDOUT, Some(_)) if !self.has_stdout_beside_screen => None,
            (STDOUT, _) => Some(match &self.stdout_remark {
                Some(remark) => Section::Remark(remark),
                None => Section::Stream(&self.stdout),
            }),
            (STDERR, None) => Some(Section::Stream(&self.stderr)),
            (SCREEN, Some(screen)) => Some(Section::Screen(screen)),
            _ => None,
        }
    }

    /// The text under `heading` with its real values, for a message.
    fn quote(&self, heading: &str) -> String {
        match self.section(heading) {
            Some(Section::Stream(stream)) => {
                text::whole_lines(&stream.to_quote(self.view), stream.truncated)
            }
            Some(Section::Screen(screen)) => self.view.in_order(secret::hide(screen).into()),
            Some(Section::Remark(remark)) => format!("\\ {remark}\n"),
            None => String::new(),
        }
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
        let mut shown = format!("status: {}\n", self.status_text());
        for heading in HEADINGS {
            let lines = match self.section(heading) {
                Some(Section::Stream(Captured { written, truncated, .. })) => self
                    .view
                    .stable(&text::whole_lines(&self.view.without_dropped(written), *truncated)),
                Some(Section::Screen(screen)) => self.view.stable(screen),
                Some(Section::Remark(remark)) => {
                    format!("\\ {}", Scenario::with_current_placeholders(remark))
                }
                None => continue,
            };
            shown.extend([heading, "\n"]);
            for line in text::escaped(&lines).lines() {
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

impl PartialEq for Output {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        if let Some(remark) = self.stdout_remark.as_ref().or(other.stdout_remark.as_ref()) {
            panic!(
                "cannot compare an output whose stdout was {remark}; \
                 compare `status()`, `stderr()` and any file on their own"
            );
        }
        let is_alike = |heading: &&str| match (self.section(heading), other.section(heading)) {
            (Some(Section::Stream(ours)), Some(Section::Stream(theirs))) => {
                self.read(ours).bytes() == other.read(theirs).bytes()
                    && ours.truncated == theirs.truncated
            }
            (Some(Section::Screen(ours)), Some(Section::Screen(theirs))) => {
                self.view.in_order(ours.into()) == other.view.in_order(theirs.into())
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let is_equal = self.status == other.status && HEADINGS.iter().all(is_alike);
        // What the test knows of how one ended, it now knows of the other.
        for read in [Read::Ending, Read::Code] {
            if is_equal && (self.reading.has(read) || other.reading.has(read)) {
                self.reading.note(read);
                other.reading.note(read);
            }
        }
        unequal::note(is_equal, self, other, diff);
        is_equal
    }
}

impl Eq for Output {}

/// For a failed `assert_eq!`.
fn diff(left: &Output, right: &Output) -> String {
    let mut parts = Vec::new();
    if left.status != right.status {
        parts.push(format!("-status: {}\n+status: {}", left.status_text(), right.status_text()));
    }
    for heading in HEADINGS {
        let lines = text::diff(&left.quote(heading), &right.quote(heading));
        if !lines.is_empty() {
            parts.push(format!("{heading}\n{lines}"));
        }
    }
    if parts.is_empty() {
        "(they differ only in what is not shown, such as a secret)".into()
    } else {
        parts.join("\n")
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
        let quote = |stream: &Captured| {
            text::excerpt(&text::lossless_bytes(&stream.to_quote(self.view)), 2000)
        };
        f.debug_struct("Output")
            .field("status", &self.status_text())
            .field("stdout", &self.stdout_remark.clone().unwrap_or_else(|| quote(&self.stdout)))
            .field("stderr", &quote(&self.stderr))
            .field("truncated", &self.is_cut())
            .field("abandoned", &self.abandoned)
            .finish()
    }
}
