//! Makes a [`Command`] of a `std::process::Command`.

use std::path::Path;

use super::Command;
use crate::base::Error;

/// The beginnings of the fields in `std`'s `Debug` form that a [`Command`] has no equal of.
const LOST: [&str; 4] = ["uid: Some", "gid: Some", "groups: Some", "chroot: Some"];

/// Takes over the program, the arguments, the variables and the folder.
///
/// Relative paths mean what they do to `std`, but without a folder of its own the command starts in
/// [`Scenario::dir`](crate::Scenario::dir). It gets the usual [private
/// environment](Command#the-environment), and no `pre_exec` or `arg0`. One with another user, or
/// with a file for a standard stream, is [`Refused`](crate::ErrorKind::Refused) when it is run.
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
        // `std` has no getters for the rest. Strings are escaped there, so none can pose as a line.
        let described = format!("{theirs:#?}");
        let has = |start: &&str| described.lines().any(|line| line.trim_start().starts_with(start));
        if has(&"clear: true") {
            ours = ours.env_clear();
        }
        if LOST.iter().chain(&["Fd("]).any(has) {
            let what = "a `std::process::Command` with another user, or with a file for a stream";
            let refusal = Error::refused(format!("cannot take over {what}"));
            ours.refusal = Some(refusal.note("help", "for a file as input, use `stdin_file`"));
        }
        theirs.get_envs().fold(ours, |ours, (name, value)| match value {
            Some(value) => ours.env(name, value),
            None => ours.env_remove(name),
        })
    }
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
