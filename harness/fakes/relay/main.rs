//! The program behind every fake executable. The build script compiles it, on `std` alone.
//!
//! It finds its test, says how it was called, and then does only what the test's body tells it.
//!
//! | File | Holds |
//! |---|---|
//! | `serve.rs` | what it does with each frame |
//! | `system.rs` | the calls that `std` lacks, and all `unsafe` code |
//! | `wire.rs`, `messages.rs` | the frames and their meaning, which the body's side compiles too |

// Rust's own start-up would ignore SIGPIPE and open the streams that the launcher has closed.
#![no_main]

#[allow(dead_code, reason = "the body's side uses the rest")]
mod messages;
mod serve;
mod system;
#[allow(dead_code, reason = "the body's side uses the rest")]
mod wire;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use messages::{CLIENT, Hello, Variables};

/// The exit code of a relay whose test is gone or has hung up on it.
const ABANDONED: i32 = 125;

/// `words` is its command line, which begins with the name that it was called by.
fn run(words: Vec<OsString>) -> ! {
    let path = own_path();
    match call(&path, words.get(1..).unwrap_or_default().to_vec()) {
        Ok(socket) => {
            if let Err(error) = serve::serve(socket, words) {
                complain(&path, "cannot go on", &error);
            }
        }
        Err(error) => complain(&path, "cannot reach its test", &error),
    }
    system::exit(ABANDONED)
}

fn complain(path: &Path, what: &str, error: &io::Error) {
    let name = path.file_name().unwrap_or_default().display();
    let message = format!("harness: `{name}` is a fake, and {what}: {error}\n");
    let _ = io::stderr().write_all(message.as_bytes());
}

/// Where it lies tells which fake it is, so it works with a cleared environment.
fn own_path() -> PathBuf {
    let mut path = std::env::current_exe().unwrap_or_default();
    // Linux has resolved it already.
    if cfg!(target_os = "macos") {
        path = path.canonicalize().unwrap_or(path);
    }
    let path = path.as_os_str().as_bytes();
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}

fn call(path: &Path, mut arguments: Vec<OsString>) -> io::Result<UnixStream> {
    let (socket, hello) = if path.ends_with(CLIENT) && !arguments.is_empty() {
        (arguments.remove(0).into(), Hello { arguments, ..Hello::default() })
    } else {
        let (socket, fake) = find_test(path).ok_or(io::ErrorKind::NotFound)?;
        let dir = std::env::current_dir().unwrap_or_default();
        (socket, Hello { fake: fake.into(), dir, arguments, env: Variables::of_this_process() })
    };
    system::fill_closed_streams()?;
    let mut socket = UnixStream::connect(socket)?;
    socket.write_all(&hello.encode())?;
    Ok(socket)
}

/// The test's socket, and the path by which the test knows this fake.
///
/// A copy outside any test's folders calls the test whose stubs come first on its `PATH`.
fn find_test(path: &Path) -> Option<(PathBuf, &Path)> {
    if let Some(found) = messages::test_above(path) {
        return Some(found);
    }
    let folders = std::env::var_os("PATH")?;
    let stubs = std::env::split_paths(&folders)
        .find(|folder| folder.parent().is_some_and(messages::may_be_scratch))?;
    Some((messages::test_above(&stubs)?.0, path.file_name()?.as_ref()))
}
