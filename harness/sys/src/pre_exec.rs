//! Whether a `std::process::Command` has a `pre_exec` closure, which `std` shows in no way.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

const WORD: usize = size_of::<usize>();

/// The command holds the number of its closures, and a command of our own shows in which word.
pub fn has_pre_exec(command: &Command) -> io::Result<bool> {
    let mut probe = Command::new("");
    let mut places = Vec::from_iter(0..size_of::<Command>() / WORD);
    for count in 0..4 {
        let words = words(&probe)?;
        places.retain(|place| words[*place] == count);
        // SAFETY: the closure does nothing, and the command is never run.
        unsafe { probe.pre_exec(|| Ok(())) };
    }
    let [place] = places[..] else { return Err(io::ErrorKind::Unsupported.into()) };
    Ok(words(command)?[place] != 0)
}

/// The kernel makes the copy, since Rust may not read the padding between fields.
fn words(command: &Command) -> io::Result<Vec<usize>> {
    let ((mut reader, writer), mut bytes) = (io::pipe()?, [0; size_of::<Command>()]);
    // SAFETY: the pointer is to that many bytes, which an empty pipe has room for.
    let written =
        unsafe { libc::write(writer.as_raw_fd(), std::ptr::from_ref(command).cast(), bytes.len()) };
    if written != bytes.len() as isize {
        return Err(io::Error::last_os_error());
    }
    reader.read_exact(&mut bytes)?;
    Ok(bytes.as_chunks::<WORD>().0.iter().map(|word| usize::from_ne_bytes(*word)).collect())
}
