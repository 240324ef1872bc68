//! What a program gets on its stdin.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use harness_base::{Caller, Error, Result, caller, runtime, secret};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::AsyncWrite;
use tokio::net::unix::pipe;

use crate::process::command::{Command, Process};

/// The whole input, if the command has one. Only a start that may yet need it holds it.
pub(crate) type Input = Option<Stdin>;

#[derive(Clone)]
pub(crate) enum Stdin {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

/// Opens a file for a program to read, without waiting for a FIFO's writer.
pub fn open(path: &Path) -> io::Result<File> {
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
    if file.metadata()?.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(file) }
}

impl Command {
    /// Gives the program this input, and then the end of its input.
    ///
    /// Without it, `run` and `output` give no input, and `start` keeps stdin open for
    /// [`Process::write_stdin`].
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// assert_eq!(s.command("sort").stdin("b\na\n").run().await?.stdout(), "a\nb\n");
    /// # Ok(()) }
    /// ```
    pub fn stdin(self, input: impl AsRef<[u8]>) -> Self {
        self.with_input(input.as_ref())
    }

    fn with_input(mut self, input: &[u8]) -> Self {
        secret::notice_text(input);
        self.stdin = Some(Stdin::Bytes(input.into()));
        self
    }

    /// Gives the program this file as its stdin, as `<` does. A relative path is under
    /// [`Scenario::dir`](struct.Scenario.html#method.dir). Each start opens it anew.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("names", "b\na\n")?;
    /// assert_eq!(s.command("sort").stdin_file("names").run().await?.stdout(), "a\nb\n");
    /// # Ok(()) }
    /// ```
    pub fn stdin_file(mut self, path: impl AsRef<Path>) -> Self {
        self.stdin = Some(Stdin::File(self.scenario.dir().join(path.as_ref())));
        self
    }
}

impl Process {
    /// Writes to the program's stdin.
    ///
    /// It is an error if stdin is closed, or if the program has not made room for it all in 30 seconds.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let shell = s.command("sh").start().await?;
    /// shell.write_stdin("echo sum $((2 + 3))\n").await?;
    /// assert_eq!(shell.wait_for_line("sum").await?, "sum 5");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn write_stdin<B: AsRef<[u8]>>(
        &self,
        input: B,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<B> {
        self.write(input.as_ref(), caller())
    }

    fn write(
        &self,
        input: &[u8],
        caller: Caller,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let (launch, input) = (self.launch(), input.to_vec());
        secret::notice_text(&input);
        runtime::boxed(async move {
            if launch.is_typed_into {
                return launch.type_in(vec![Box::new(|| Ok(input))], "text".into(), caller).await;
            }
            launch.command.scenario.note_action();
            launch.note_input().await;
            let write = async {
                let mut pipe = launch.stdin.clone().lock_owned().await;
                let write = async move {
                    let pipe = pipe.as_mut().ok_or("its stdin is closed")?;
                    write_all(pipe, &input).await.map_err(|error| error.to_string())
                };
                // On the harness's thread, which SIGPIPE cannot kill.
                let task = runtime::core().run(write);
                let _called_off = task.abort_on_drop();
                task.await.unwrap_or_else(|error| Err(error.to_string()))
            };
            let what = format!("{} to read its stdin", launch.label());
            let written = launch.command.scenario.bounded(&what, caller, write).await;
            let refused =
                |why| Error::violated(format!("cannot write to {}: {why}", launch.label()));
            written
                .and_then(|written| written.map_err(refused))
                .map_err(|failure| launch.explain(failure).at(caller))
        })
    }

    /// Gives the program the end of its input, after any write that is under way. In a
    /// terminal, this presses Ctrl-D.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let sort = s.command("sort").start().await?;
    /// sort.write_stdin("b\na\n").await?;
    /// sort.close_stdin();
    /// assert_eq!(sort.wait().await?.stdout(), "a\nb\n");
    /// # Ok(()) }
    /// ```
    pub fn close_stdin(&self) {
        let launch = self.launch();
        launch.state().exits.input_closed = true;
        launch.note_addressed(None);
        launch.command.scenario.note_action();
        if let Some(tty) = launch.state().output.tty.as_mut().filter(|_| launch.is_typed_into) {
            tty.press_ctrl_d();
        }
        if launch.stdin.try_lock().map(|mut pipe| *pipe = None).is_err() {
            runtime::core().spawn(async move { *launch.stdin.lock().await = None });
        }
    }
}

/// tokio has this only in its feature `io-util`, which nothing else in the core needs.
pub(super) async fn write_all(pipe: &mut pipe::Sender, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let count = poll_fn(|context| Pin::new(&mut *pipe).poll_write(context, bytes)).await?;
        bytes = &bytes[count..];
    }
    Ok(())
}
