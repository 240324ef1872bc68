//! A test, as the attribute describes it, and the statement that it has reached.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::error::{Caller, Error};

/// How a test's own code ended.
pub type Ended = Result<(), Error>;

/// A test's own code.
#[derive(Clone, Copy)]
pub enum TestBody {
    /// A plain function.
    Sync(fn() -> Ended),
    /// An async function.
    Async(fn() -> Pin<Box<dyn Future<Output = Ended>>>),
}

/// One test, or one rstest case, as the attribute describes it.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub struct Test {
    pub module: &'static str,
    pub function: &'static str,
    /// The user's function, when this is one of the cases that rstest made of it.
    pub case_of: Option<&'static str>,
    /// The function through which libtest reaches it, if the build has made none of its own.
    pub through: Option<&'static str>,
    /// The script that it carries out, from the workspace on.
    pub script: Option<&'static str>,
    pub file: &'static str,
    pub line: u32,
    pub package: Option<&'static str>,
    pub manifest_dir: Option<&'static str>,
    pub bin_name: Option<&'static str>,
    pub integration: bool,
    pub timeout: Duration,
    pub requires: &'static [&'static str],
    /// Compares the evidence. insta's macro must expand in the user's crate to find its files.
    pub snapshot: Option<fn(&str, &str)>,
    pub snapshot_folder: Option<&'static str>,
    pub serial: Option<&'static str>,
    /// In place of the one that comes from its name.
    pub seed: Option<u64>,
    pub allow_leaks: bool,
    pub allow_panics: bool,
    pub record_output: bool,
    pub trace: bool,
    /// If it is isolated: what its body does before the test's own code.
    pub isolated: Option<fn() -> Ended>,
    pub multi_thread: bool,
    pub worker_threads: Option<usize>,
    /// What the panic's message must contain, if a panic is expected.
    pub should_panic: Option<&'static str>,
    pub body: TestBody,
}

impl Test {
    /// A test with no options, less what only the attribute knows.
    pub const PLAIN: Self = Self {
        module: "",
        function: "",
        case_of: None,
        through: None,
        script: None,
        file: "",
        line: 0,
        package: None,
        manifest_dir: None,
        bin_name: None,
        integration: false,
        timeout: Duration::from_secs(60),
        requires: &[],
        snapshot: None,
        snapshot_folder: None,
        serial: None,
        seed: None,
        allow_leaks: false,
        allow_panics: false,
        record_output: false,
        trace: false,
        isolated: None,
        multi_thread: false,
        worker_threads: None,
        should_panic: None,
        body: TestBody::Sync(|| Err(Error::internal("a test has no body"))),
    };

    /// The name of the test binary's crate.
    pub fn binary(&self) -> &'static str {
        self.module.split("::").next().unwrap_or_default()
    }

    /// Its name within the test binary.
    pub fn name(&self) -> String {
        self.path_to(self.function)
    }

    /// The name that makes libtest run it.
    pub fn entry(&self) -> String {
        self.path_to(self.through.unwrap_or(self.function))
    }

    fn path_to(&self, function: &str) -> String {
        match self.module.split_once("::") {
            Some((_, modules)) => format!("{modules}::{function}"),
            None => function.into(),
        }
    }

    /// The file that has its statements.
    fn source(&self) -> &'static str {
        self.script.unwrap_or(self.file)
    }

    pub fn place(&self) -> String {
        super::error::place(self.caller())
    }

    /// The test itself, as the caller of what every test gets unasked.
    pub fn caller(&self) -> Caller {
        Caller { file: self.source(), line: if self.script.is_some() { 1 } else { self.line } }
    }

    /// Where the statement begins that the test's function has reached.
    pub fn statement(&self) -> Option<String> {
        let [first, _] = statement_lines();
        (first > 0).then(|| format!("{}:{first}", self.source()))
    }

    /// That statement, if `line` of `file` is elsewhere, as in a helper.
    fn statement_around(&self, file: &str, line: u32) -> Option<String> {
        let [first, last] = statement_lines();
        let is_within = file == self.source() && (first..=last).contains(&line);
        self.statement().filter(|_| !is_within && self.script.is_none())
    }

    /// The same for a caller.
    pub fn statement_beyond(&self, caller: Caller) -> Option<String> {
        self.statement_around(caller.file, caller.line)
    }

    /// Adds that statement to a failure that arose elsewhere.
    pub fn locate(&self, failure: Error) -> Error {
        match (failure.blamed(), self.statement()) {
            (None, Some(statement)) => failure.at_place(statement),
            (Some((file, line)), _) => {
                let statement = self.statement_around(file, line);
                failure.note("from", statement.unwrap_or_default())
            }
            (None, None) => failure,
        }
    }

    /// The text of the file in a place such as `tests/api.rs:12`, and the number of the line.
    pub fn read_source(&self, place: &str) -> Option<(String, usize)> {
        let (file, line) = place.rsplit_once(':')?;
        Some((std::fs::read_to_string(self.workspace()?.join(file)).ok()?, line.parse().ok()?))
    }

    /// The package's folder. The run-time value is right even in a relocated archive.
    pub fn manifest_dir(&self) -> Option<PathBuf> {
        let same_package = std::env::var("CARGO_PKG_NAME").ok().as_deref() == self.package;
        let now = std::env::var_os("CARGO_MANIFEST_DIR").filter(|_| same_package);
        now.map(PathBuf::from).or(self.manifest_dir.map(PathBuf::from))
    }

    /// The workspace's folder, which `file!()` is relative to. It saves a `cargo metadata`.
    pub fn workspace(&self) -> Option<PathBuf> {
        let manifest_dir = self.manifest_dir()?;
        let relative = Path::new(self.file).is_relative();
        manifest_dir
            .ancestors()
            .find(|folder| relative && folder.join(self.file).is_file())
            .map(Path::to_owned)
    }

    /// A folder as a report names it: from the workspace on, if it is in there.
    pub fn shown_folder(&self, folder: &Path) -> String {
        let workspace = self.workspace().unwrap_or_default();
        format!("{}/", folder.strip_prefix(&workspace).unwrap_or(folder).display())
    }
}

/// The first and last lines of the statement that the test's function has reached.
static STATEMENT: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

/// Called before each statement of a test. Unlike a backtrace, it needs no debug information, and
/// serves a test that hangs.
pub fn at(first: u32, last: u32) {
    STATEMENT[0].store(first, Relaxed);
    STATEMENT[1].store(last, Relaxed);
}

/// The script that this process is carrying out.
static SCRIPT: OnceLock<&'static str> = OnceLock::new();

/// From now on, whatever is asked of the harness is asked by the line of `file` that [`at`] has named.
pub fn enter_script(file: &'static str) {
    let _ = SCRIPT.set(file);
}

pub(crate) fn script_line() -> Option<Caller> {
    Some(Caller { file: SCRIPT.get()?, line: statement_lines()[0].max(1) })
}

fn statement_lines() -> [u32; 2] {
    STATEMENT.each_ref().map(|line| line.load(Relaxed))
}
