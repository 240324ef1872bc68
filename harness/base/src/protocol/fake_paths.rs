//! Where fake executables lie. That alone tells the test binary that it has been started as one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::scratch::folder;

pub const ON_PATH: &str = "bin";
pub const OFF_PATH: &str = "fakes";
/// In each folder from which fakes may run: the body's socket, or a link to it.
pub const SOCKET: &str = ".relay";
/// The file name by which a relay knows that it is an attached command's client.
pub const CLIENT: &str = "harness-client";

/// Where the body listens for the relays below `folder`.
pub fn socket(folder: &Path) -> PathBuf {
    let socket = folder.join(SOCKET);
    socket.read_link().unwrap_or(socket)
}

/// The nearest folder above `path` that is named as ours are, and the way from there.
fn split(path: &Path) -> Option<(&Path, &Path)> {
    let folder = path.ancestors().skip(1).find(|folder| folder::has_our_name(folder))?;
    Some((folder, path.strip_prefix(folder).ok()?))
}

/// Whether `path` is in one of the folders where a scenario keeps its fakes.
pub fn is_fake(path: &Path) -> bool {
    split(path).is_some_and(|(_, below)| below.starts_with(ON_PATH) || below.starts_with(OFF_PATH))
}

/// If a program at `path` is a fake or a copy of one: its scenario's folder, and the way from there.
///
/// A user's folder can be named as ours are, and a test binary can be built in a scratch folder.
pub fn identify(path: &Path) -> Option<(&Path, &Path)> {
    let (folder, below) = split(path)?;
    let is_missing =
        |file: io::Result<_>| file.is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
    let has_fakes = !is_missing(folder.join(SOCKET).symlink_metadata());
    let is_ours = if is_fake(path) {
        // Even when its test has gone, and has left only part of the folder.
        let ours = [ON_PATH, OFF_PATH, "work", "home", "tmp", "run"];
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        has_fakes
            || folder::is_marked(folder)
            || entries.all(|entry| ours.iter().any(|name| entry.file_name() == *name))
    } else {
        let hash = below.file_name().and_then(|name| Some(name.to_str()?.rsplit_once('-')?.1));
        let is_hash =
            |hash: &str| hash.len() == 16 && hash.bytes().all(|it| it.is_ascii_hexdigit());
        (has_fakes || !folder.exists()) && !hash.is_some_and(is_hash)
    };
    is_ours.then_some((folder, below))
}
