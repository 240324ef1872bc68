//! A command's variables, and exactly what its warden will execute, or why it cannot run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use harness_base::protocol::ProgramSpec;
use harness_base::scratch::variables;
use harness_base::{
    Error, ErrorKind, Result, Stamp, VecMap, caller, files, lock, runtime, secret, text,
};
use harness_sys::{self as sys, OsText};

use super::script;
use crate::process::command::{Command, Commands, Stdout};
use crate::scenario::Scenario;

/// The variables that a command gets from the test. Each has a space on both sides. A word that
/// ends in `_` stands for all names that begin with it.
const PASSED_ON: &str = " PATH RUST_BACKTRACE RUST_LIB_BACKTRACE CARGO CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN \
    LLVM_PROFILE_FILE GCOV_ GOCOVERDIR NODE_V8_COVERAGE COVERAGE_PROCESS_START COVERAGE_FILE \
    ASAN_ LSAN_ MSAN_ TSAN_ UBSAN_ LD_LIBRARY_PATH LD_PRELOAD DYLD_ ";

/// What `env_clear` leaves. Without them a program falls back on the user's own files and servers,
/// or rustup finds no toolchain.
const ALWAYS: [&str; 7] = [
    "HOME",
    "TMPDIR",
    "TMUX_TMPDIR",
    "SCREENDIR",
    "GIT_CEILING_DIRECTORIES",
    "CARGO_INSTALL_ROOT",
    "RUSTUP_HOME",
];

type Variables = VecMap<OsString, OsString>;

/// Those that [`Scenario::env`] has set.
#[derive(Default)]
struct ForEveryCommand(Mutex<Variables>);

impl Scenario {
    #[track_caller]
    pub fn env(&self, name: &OsStr, value: &OsStr) {
        if let Some(refusal) = refusal_to_set(name, value) {
            return self.fail(refusal.at(caller()));
        }
        lock(&self.extension::<ForEveryCommand>().0).insert(name.into(), value.into());
    }

    /// The same for a variable of the harness's own, which gives way to the test's.
    pub fn env_unless_set(&self, name: &str, value: OsString) {
        lock(&self.extension::<ForEveryCommand>().0).or_insert(name.into(), value);
    }
}

/// Why no program can be given this variable, if none can.
fn refusal_to_set(name: &OsStr, value: &OsStr) -> Option<Error> {
    let why = match name.as_encoded_bytes() {
        [] => "its name is empty",
        name if name.contains(&b'=') => "its name has a `=`",
        name if name.contains(&0) => "its name has a NUL byte",
        _ if value.as_encoded_bytes().contains(&0) => "its value has a NUL byte",
        _ => return None,
    };
    let name = text::escaped_line(&text::lossless(name));
    Some(Error::refused(format!("cannot set the variable `{name}`: {why}")))
}

/// Each `PATH` that the test has given a command, with the folder that it started in: the command's
/// name, and the last time at which one is known to have had it.
pub(crate) type OwnPaths = VecMap<(OsString, PathBuf), (String, u64)>;

impl Commands {
    /// A command that has run since `time` with a `PATH` of its own, which does not lead to `fake`.
    pub fn blind_to(&self, fake: &Path, time: u64) -> Option<&str> {
        let (name, wanted) = (fake.file_name()?, Stamp::of_contents(fake));
        let mut recent = self.own_paths.iter().filter(|(_, (_, until))| *until >= time);
        let (_, (command, _)) = recent.find(|((path, dir), _)| {
            let found =
                files::candidates(name, path, dir).into_iter().find(|it| files::is_executable(it));
            found.and_then(|found| Stamp::of_contents(&found)) != wanted
        })?;
        Some(command)
    }
}

impl Command {
    /// Sets a variable. A command inherits [few of the test's own](Command#the-environment).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("sh").args(["-c", "echo $MODE"]).env("MODE", "fast").run().await?;
    /// assert_eq!(output.stdout(), "fast\n");
    /// # Ok(()) }
    /// ```
    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.with_variable(name.as_ref(), Some(value.as_ref()))
    }

    fn with_variable(mut self, name: &OsStr, value: Option<&OsStr>) -> Self {
        if let Some(refusal) = value.and_then(|value| refusal_to_set(name, value)) {
            self.refusal = Some(refusal);
        }
        self.env.push((name.into(), value.map(OsString::from)));
        self
    }

    /// Sets several variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        for (name, value) in variables {
            self = self.with_variable(name.as_ref(), Some(value.as_ref()));
        }
        self
    }

    /// Passes on those of these variables that the test itself has, such as `SSL_CERT_FILE`.
    /// For `HOME` and the `XDG_` folders, that is the user's own and not the private one.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let echo = s.command("sh").args(["-c", "printf %s $CARGO_PKG_NAME"]);
    /// let output = echo.pass_env(["CARGO_PKG_NAME"]).run().await?;
    /// assert_eq!(output.stdout(), std::env::var("CARGO_PKG_NAME")?);
    /// # Ok(()) }
    /// ```
    pub fn pass_env(mut self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for name in names {
            self = self.with_users_variable(name.as_ref());
        }
        self
    }

    fn with_users_variable(self, name: &OsStr) -> Self {
        let Some(value) = variables::of_user(name) else { return self };
        secret::notice_inherited(name, &value);
        self.with_variable(name, Some(&value))
    }

    /// Removes a variable, including one that the harness sets.
    pub fn env_remove(self, name: impl AsRef<OsStr>) -> Self {
        self.with_variable(name.as_ref(), None)
    }

    /// Removes the variables that were set so far, those of [`Scenario::env`](struct.Scenario.html#method.env),
    /// and those that a command usually gets.
    ///
    /// [Those that keep it out of your own files](Command#the-environment) stay, such as the private
    /// `HOME` and `TMPDIR`. [`env_remove`](Self::env_remove) removes any of them.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let echo = s.command("sh").args(["-c", "echo $A,$TZ,$HOME"]).env_clear().env("A", "1");
    /// assert_eq!(s.normalize(echo.run().await?.stdout()), "1,,[home]\n");
    /// # Ok(()) }
    /// ```
    pub fn env_clear(mut self) -> Self {
        (self.env, self.env_cleared) = (Vec::new(), true);
        self
    }

    /// What the test has set and removed, for every command and then for this one. The last word counts.
    pub(crate) fn env_changes(&self) -> Vec<(OsString, Option<OsString>)> {
        let mut changes = Vec::new();
        if !(self.env_cleared || self.is_tool) {
            for (name, value) in &*lock(&self.scenario.extension::<ForEveryCommand>().0) {
                changes.push((name.clone(), Some(value.clone())));
            }
        }
        changes.extend_from_slice(&self.env);
        changes
    }

    /// Whether the test has set or removed this variable.
    pub(crate) fn sets(&self, name: &str) -> bool {
        (self.env_cleared && !ALWAYS.contains(&name))
            || self.env_changes().iter().any(|(known, _)| known == name)
    }

    /// The variables that the test has removed, or removed and then set.
    #[doc(hidden)]
    pub fn removed(&self) -> impl Iterator<Item = &OsString> {
        self.env.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name)
    }

    /// What to execute, for a fixture that runs the command in a terminal of its own.
    #[doc(hidden)]
    pub async fn for_terminal(&self) -> Result<ProgramSpec, Error> {
        if self.stdin.is_some() || !self.ready.is_empty() {
            return Err(Error::refused("`stdin` and `ready` have no effect in a terminal")
                .note("help", "type into the session, and wait for its text"));
        }
        if self.records_output && !self.scenario.records_output() {
            return Err(Error::refused("`record_output` has no effect in a tmux session")
                .note("help", "record its `screen()`"));
        }
        if self.needs_pipes() || self.is_unprivileged || !self.watch.is_empty() {
            let what = "`deny_output`, `log_file`, `observed_by`, `on_clock`, `on_disk` and `unprivileged` have no effect in a tmux session";
            return Err(Error::refused(what).note("help", "use `terminal()`"));
        }
        if self.arg0.is_some() || self.stdout != Stdout::Usual || !self.limits.is_empty() {
            let what = "limits, `arg0` and the `stdout_` methods have no effect in a tmux session";
            return Err(Error::refused(what).note("help", "use `terminal()`"));
        }
        self.ensure_unfenced("in a tmux session, as it can in a `terminal()`")?;
        self.ensure_on_no_host("in a tmux session, as it can in a `terminal()`")?;
        self.resolve(true).await
    }

    /// `stays` is for a program that may run on while the test does other things.
    pub(crate) async fn resolve(&self, stays: bool) -> Result<ProgramSpec, Error> {
        secret::notice_words(&self.words());
        for (name, value) in self.env_changes() {
            if let Some((name, value)) = name.to_str().zip(value) {
                secret::notice_given(name, value.as_encoded_bytes());
            }
        }
        let refuse = |why: String| Error::unproven(format!("cannot run `{}`: {why}", self.name));
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        } else if let Some(why) = sys::cannot_observe().filter(|_| !self.watch.is_empty()) {
            return Err(Error::refused(format!("cannot observe `{}`: {why}", self.name)));
        } else if !self.dir.is_dir() {
            let dir = self.dir.display();
            return Err(refuse(format!("its working directory {dir} does not exist")));
        }
        let env = self.variables();
        let mut path =
            self.locate(&env).map_err(|why| refuse(why).of_kind(ErrorKind::NoSuchProgram))?;
        if self.arg0.is_some() && files::read_part(&path, 0, 2).is_ok_and(|start| start == b"#!") {
            let what = format!("`arg0` has no effect on {}, a `#!` script", path.display());
            return Err(
                Error::refused(what).note("help", "run a `symlink` to it that has that name")
            );
        }
        if self.sets("PATH") {
            let until = if stays { u64::MAX } else { sys::now() };
            let search =
                (env.get(OsStr::new("PATH")).cloned().unwrap_or_default(), self.dir.clone());
            let own_paths = &mut Commands::of(&self.scenario).own_paths;
            let (_, known) = own_paths.or_insert(search, (self.name.clone(), until));
            *known = until.max(*known);
        }
        let mut arguments = vec![self.arg0.as_ref().unwrap_or(&self.program).clone()];
        arguments.extend_from_slice(&self.arguments);
        let mut env = Vec::from_iter(env);
        if let Some(user) = self.user {
            let words = arguments.iter_mut().skip(1).chain(env.iter_mut().map(|(_, value)| value));
            self.admit(user, &mut path, words).map_err(|error| {
                refuse(format!("cannot give the test's files to the user `nobody`: {error}"))
            })?;
        }
        let mut pinned = None;
        if let Some(wanted) = &self.sha256 {
            pinned = Stamp::of_contents(&path);
            let file = path.clone();
            let digest =
                runtime::core().run_blocking(move || files::sha256(File::open(file)?)).await;
            let digest = digest.unwrap_or_else(|error| Err(error.into()));
            let digest = digest
                .map_err(|error| refuse(format!("cannot read {}: {error}", path.display())))?;
            if digest != *wanted {
                let why = format!("{} is not the pinned executable", path.display());
                let failure = Error::violated(format!("refused to run `{}`: {why}", self.name));
                return Err(failure
                    .note("pinned", wanted)
                    .note("found", digest)
                    .of_kind(ErrorKind::Refused));
            }
        }
        Ok(ProgramSpec {
            path: path.into(),
            arguments: arguments.iter().map(OsText::from).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            dir: (&self.dir).into(),
            pinned,
            stop_signal: self.signal_to_stop().number(),
            takes_terminal: self.terminal.is_some(),
            closes_stdout: self.stdout == Stdout::Closed,
            user: self.user,
            limits: self.limits,
            is_observed: self.watch.is_observed() || self.is_fenced(),
            is_on_clock: self.watch.clock.number().is_some(),
            reports_children: self.on_failed_child.is_some(),
            host: self.host_spec()?,
        })
    }

    fn locate(&self, env: &Variables) -> Result<PathBuf, String> {
        let path = env.get(OsStr::new("PATH")).cloned().or_else(|| std::env::var_os("PATH"));
        let path = path.unwrap_or_default();
        let candidates = files::candidates(&self.program, &path, &self.dir);
        if let Some(found) = candidates.iter().find(|file| files::is_executable(file)) {
            return script::flaw(found).map_or_else(|| Ok(found.clone()), Err);
        }
        let is_path = self.program.as_encoded_bytes().contains(&b'/');
        Err(match candidates.iter().find(|file| file.is_file()) {
            Some(file) => script::flaw(file).unwrap_or_else(|| format!("{} is not executable", file.display())),
            None if is_path && candidates[0].is_dir() => {
                format!("{} is a directory", candidates[0].display())
            }
            None if is_path => format!("there is no file {}", candidates[0].display()),
            None if self.program.as_encoded_bytes().contains(&b' ') => {
                "there is no such program on PATH; no shell splits it, so give arguments with `args`".into()
            }
            None => "there is no such program on PATH".into(),
        })
    }

    fn variables(&self) -> Variables {
        let passed_on = |name: &str| {
            let is_listed =
                |name| sys::find(PASSED_ON.as_bytes(), format!(" {name} ").as_bytes()).is_some();
            (is_listed(name) && !name.contains(' '))
                || name.find('_').is_some_and(|end| is_listed(&name[..=end]))
        };
        let mut env = Variables::new();
        // Without its summary, a report of gcc's UBSan cannot be told from a program's own message.
        env.insert("UBSAN_OPTIONS".into(), "print_summary=1".into());
        for (name, value) in std::env::vars_os() {
            if name.to_str().is_some_and(passed_on) {
                env.insert(name, value);
            }
        }
        // A relative profile would be written into the scratch folder, and removed with it.
        if let Some(profile) = env.get_mut(&OsString::from("LLVM_PROFILE_FILE"))
            && let Ok(absolute) = std::path::absolute(&profile)
        {
            *profile = absolute.into();
        }
        // The limit would end the program as it writes its coverage, and leave a broken file.
        if self.limits.file_size.is_some() {
            if let Some(profile) = env.get_mut(&OsString::from("LLVM_PROFILE_FILE")) {
                *profile = "/dev/null".into();
            }
            for name in ["NODE_V8_COVERAGE", "COVERAGE_PROCESS_START"] {
                env.remove(&OsString::from(name));
            }
        }
        let locale = sys::utf8_locale();
        let own =
            [("GIT_CONFIG_NOSYSTEM", "1"), ("LANG", locale), ("LC_ALL", locale), ("TZ", "UTC")];
        for (name, value) in own {
            env.insert(name.into(), value.into());
        }
        for (name, value) in self.scenario.scratch().variables() {
            env.insert(name.into(), value);
        }
        if self.terminal.is_some() {
            env.insert("TERM".into(), "xterm-256color".into());
        }
        // Or git would not let root into a repository that an unprivileged command may write to.
        if self.scenario.has_given_folders() {
            let trust = [("COUNT", "1"), ("KEY_0", "safe.directory"), ("VALUE_0", "*")];
            for (name, value) in trust {
                env.insert(format!("GIT_CONFIG_{name}").into(), value.into());
            }
        }
        if self.env_cleared {
            env.retain(&mut |name, _| ALWAYS.iter().any(|kept| name == kept));
        }
        let changes = self.env_changes();
        // With a cargo home of the test's choice, `cargo install` is meant to put programs there.
        let cargo_home = changes.iter().rfind(|(name, _)| name == "CARGO_HOME");
        if cargo_home.is_some_and(|(name, it)| it.is_some() && *it != std::env::var_os(name)) {
            env.remove(OsStr::new("CARGO_INSTALL_ROOT"));
        }
        for (name, value) in &changes {
            match value {
                Some(value) => env.insert(name.clone(), value.clone()),
                None => env.remove(name),
            };
        }
        env
    }
}
