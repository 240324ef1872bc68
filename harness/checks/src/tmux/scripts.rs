//! The two scripts through which a pane runs its command.
//!
//! tmux closes a pane as soon as its first process exits, and drops the output that it has not read
//! by then. So that process is a holder. It runs the command, sets the pane's title, and exits once
//! tmux shows that title, which proves that tmux has read all that came before.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use harness_base::{Error, FAST, Result, files, poll_until, text};
use harness_core::process::command::Command;
use harness_sys::{self as sys, Id};

/// Its arguments are tmux and the socket. The traps keep it alive through `C-c`, and unlike ignored
/// signals are not inherited. Its own stderr is closed off, or it would print "Killed". The escapes
/// before the title end any sequence that the command left unfinished.
const HOLDER: &str = r#"trap : INT QUIT TERM
exec 3>&2 2>/dev/null
/bin/sh "$0.command"
echo $? > "$0.status"
printf '\030\033\\\033]2;harness-exited\033\\'
tries=0
while [ $((tries += 1)) -le 2000 ]; do
    title=$("$1" -S "$2" display-message -p -t "$TMUX_PANE" '#{pane_title}' < /dev/null)
    [ "${title:-harness-exited}" = harness-exited ] && break
done
"#;

#[derive(Clone)]
pub(super) struct PaneScripts {
    pub(super) holder: PathBuf,
    /// Without it, the pane's first process is the command's script, and then the command.
    pub(super) has_holder: bool,
    pub(super) tmux: PathBuf,
    pub(super) socket: PathBuf,
}

impl PaneScripts {
    /// Writes the scripts for `command`. `client` has the variables that the server hands down.
    pub(super) async fn write(self, command: &Command, client: &Command) -> Result<Self, Error> {
        let program = command.for_terminal().await?;
        let inherited = client.for_terminal().await?.env;
        let mut script = Vec::from(if self.has_holder { "exec 2>&3 3>&-\n" } else { "" });
        script.extend(b"echo $$ > \"$0.pid\"\n");
        // tmux's own values differ between machines.
        script.extend(b"export TERM=screen-256color SHELL=/bin/sh\n");
        let mut line = |start: &str, words: Vec<OsString>| {
            script.extend(start.as_bytes());
            words.iter().for_each(|word| push_word(&mut script, word));
            script.extend(b" || exit\n");
        };
        line("cd", vec![program.dir.to_os()]);
        // tmux and the shell add some of their own, which the command may have removed.
        let inherited =
            inherited.iter().map(|(name, _)| name.to_os()).chain(command.removed().cloned());
        line("unset OLDPWD", inherited.filter(|name| is_shell_name(name)).collect());
        for (name, value) in &program.env {
            let name = name.to_os();
            if !is_shell_name(&name) {
                return Err(Error::refused(format!(
                    "a pane cannot be given a variable called {name:?}"
                )));
            }
            line("export", vec![[name, value.to_os()].join(OsStr::new("="))]);
        }
        let arguments = program.arguments.iter().skip(1).map(|word| word.to_os());
        line("exec", std::iter::once(program.path.to_os()).chain(arguments).collect());
        if script.contains(&0) {
            return Err(Error::refused("an argument or a variable has a NUL byte"));
        }
        files::write_private(&self.holder, HOLDER.as_bytes())
            .and_then(|()| files::write_private(&self.file("command"), &script))
            .map_err(|error| Error::internal(format!("cannot write a pane's script: {error}")))?;
        Ok(self)
    }

    /// What the pane runs. Given several words, tmux executes them as they are.
    pub(super) fn arguments(&self) -> Vec<PathBuf> {
        match self.has_holder {
            true => {
                vec!["/bin/sh".into(), self.holder.clone(), self.tmux.clone(), self.socket.clone()]
            }
            false => vec!["/bin/sh".into(), self.file("command")],
        }
    }

    /// Waits until the command has replaced its script, and returns it unless it has exited.
    /// `first` is the pane's first process.
    pub(super) async fn executed(&self, first: Option<Id>) -> Option<Id> {
        let (first, script) = (first?, self.file("command").into_os_string());
        poll_until!(FAST / 2, {
            let Some(pid) = self.pid() else { return (!first.is_alive()).then_some(None) };
            let row = sys::inspect(pid)
                .filter(|row| [row.parent, pid].contains(&first.pid) && first.is_alive());
            // There are none for a moment during the exec.
            let arguments = sys::arguments(pid);
            (row.is_none() || !(arguments.is_empty() || arguments.contains(&script)))
                .then(|| row.map(|row| row.id))
        })
        .await
    }

    /// The command's PID, once its script has begun.
    pub(super) fn pid(&self) -> Option<i32> {
        self.number("command.pid")
    }

    /// The command's exit code as a shell gives it, once it has exited.
    pub(super) fn code(&self) -> Option<i32> {
        self.number("status")
    }

    fn file(&self, extension: &str) -> PathBuf {
        let mut path = self.holder.clone().into_os_string();
        path.push(format!(".{extension}"));
        path.into()
    }

    fn number(&self, extension: &str) -> Option<i32> {
        std::fs::read_to_string(self.file(extension)).ok()?.strip_suffix('\n')?.parse().ok()
    }
}

/// Appends one word. Bytes that are not UTF-8 mean nothing to a shell, so they need no quotes.
fn push_word(script: &mut Vec<u8>, word: &OsStr) {
    script.extend(b" ''");
    for chunk in word.as_encoded_bytes().utf8_chunks() {
        script.extend(text::quote(chunk.valid()).as_bytes());
        script.extend(chunk.invalid());
    }
}

fn is_shell_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}
