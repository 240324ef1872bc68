//! Makes a [`Command`] of a `std::process::Command`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use harness_base::Error;
use harness_sys as sys;

use crate::process::command::Command;

/// What `std` has no getters for, and a [`Command`] can honour. It pipes every stream, and gives the
/// program a process group of its own, whether or not it is asked to.
const SETTINGS: [fn(&mut std::process::Command) -> &mut std::process::Command; 6] = [
    |it| it.env_clear(),
    |it| it.stdin(Stdio::null()),
    |it| it.stdin(Stdio::piped()),
    |it| it.stdout(Stdio::piped()),
    |it| it.stderr(Stdio::piped()),
    |it| it.process_group(0),
];
/// The bits for the first two of those.
const CLEARS: u32 = 1;
const HAS_NO_INPUT: u32 = 2;

const REFUSAL: &str = "cannot take over a `std::process::Command` with `arg0`, `pre_exec`, another user or \
    group, or a stream that is inherited, discarded or a file";
const HELP: &str = "leave that out, and use `arg0`, `stdin_file`, `stdout_to` or `unprivileged` on the\n\
    harness's command. Or run it with `std` itself";

/// Takes over the program, the arguments, the variables and the folder.
///
/// Relative paths mean what they do to `std`, but without a folder of its own the command starts in
/// [`Scenario::dir`](struct.Scenario.html#method.dir). It gets the usual [private
/// environment](Command#the-environment). `env_clear`, piped streams, a null stdin and
/// `process_group(0)` are honoured. A command with any other setting, such as `arg0`, `uid` or
/// `pre_exec`, is [`Refused`](harness_base::ErrorKind::Refused) when it is run.
///
/// # Panics
///
/// Outside a `#[harness::e2e]` test.
///
/// ```
/// # async fn example(_s: harness::Scenario) -> harness::Result {
/// let mut echo = std::process::Command::new("echo");
/// let output = harness::Command::from(echo.arg("hi")).run().await?;
/// assert_eq!(std::process::Output::from(output).stdout, b"hi\n");
/// # Ok(()) }
/// ```
impl From<&std::process::Command> for Command {
    #[track_caller]
    fn from(theirs: &std::process::Command) -> Self {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
        let (program, dir) = (theirs.get_program(), theirs.get_current_dir());
        let is_from_here = dir.is_none() && program.as_encoded_bytes().contains(&b'/');
        let program = if is_from_here { absolute(program.as_ref()) } else { program.into() };
        let mut ours = crate::scenario::default().command(program).args(theirs.get_args());
        if let Some(dir) = dir {
            ours = ours.current_dir(absolute(dir));
        }
        match settings_of(theirs) {
            Some(settings) => {
                ours.env_cleared = settings & CLEARS != 0;
                if settings & HAS_NO_INPUT != 0 {
                    ours = ours.stdin("");
                }
            }
            None => ours.refusal = Some(Error::refused(REFUSAL).note("help", HELP)),
        }
        theirs.get_envs().fold(ours, |ours, (name, value)| match value {
            Some(value) => ours.env(name, value),
            None => ours.env_remove(name),
        })
    }
}

/// Which of the [`SETTINGS`] `theirs` has, as bits: those that make a new command read just as it does.
/// `None` if it has anything else.
fn settings_of(theirs: &std::process::Command) -> Option<u32> {
    let described = format!("{theirs:#?}");
    let fits = |settings: &u32| {
        let mut twin = std::process::Command::new(theirs.get_program());
        for (bit, apply) in SETTINGS.iter().enumerate() {
            if settings >> bit & 1 != 0 {
                apply(&mut twin);
            }
        }
        for (name, value) in theirs.get_envs() {
            match value {
                Some(value) => twin.env(name, value),
                None => twin.env_remove(name),
            };
        }
        if let Some(dir) = theirs.get_current_dir() {
            twin.current_dir(dir);
        }
        format!("{:#?}", twin.args(theirs.get_args())) == described
    };
    (0..1 << SETTINGS.len()).find(fits).filter(|_| matches!(sys::has_pre_exec(theirs), Ok(false)))
}

impl From<&mut std::process::Command> for Command {
    #[track_caller]
    fn from(theirs: &mut std::process::Command) -> Self {
        Self::from(&*theirs)
    }
}

impl From<std::process::Command> for Command {
    #[track_caller]
    fn from(theirs: std::process::Command) -> Self {
        Self::from(&theirs)
    }
}
