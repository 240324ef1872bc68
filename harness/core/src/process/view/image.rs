//! What a process is running: its name, its file and its arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use harness_base::protocol::ProcessLabel;
use harness_base::{files, text};
use harness_sys::{self as sys, Backend, FileId, Proc};

/// The kernel cuts a name to this many bytes on Linux, and to one more on macOS.
const CUT_AT: usize = 15;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Image {
    pub(super) name: OsString,
    /// The path, and the device and inode. A process can hide them.
    pub(super) executable: Option<(PathBuf, FileId)>,
    /// The program's own name comes first. It is empty for a zombie, and briefly during `exec`.
    pub(super) arguments: Vec<OsString>,
}

impl Image {
    pub(super) fn new(
        short_name: &[u8],
        executable: Option<(PathBuf, FileId)>,
        arguments: Vec<OsString>,
    ) -> Self {
        // A script's path comes after its interpreter, and perhaps one option for that.
        let paths = arguments.iter().take(3).map(Path::new);
        let paths = paths.chain(executable.iter().map(|(path, _)| path.as_path()));
        let uncut = paths
            .filter_map(Path::file_name)
            .find(|name| short_name.len() >= CUT_AT && name.as_bytes().starts_with(short_name));
        let name = uncut.unwrap_or(OsStr::from_bytes(short_name)).into();
        Self { name, executable, arguments }
    }

    /// What `row` runs now; `None` if it has gone, so that these may be another's.
    pub(super) fn of(row: &Proc) -> Option<Self> {
        let (mut name, mut tries) = (row.name.clone(), 1..3);
        loop {
            let (arguments, executable) =
                (sys::arguments(row.id.pid), sys::identity::executable(row.id.pid));
            let after = sys::inspect(row.id.pid).filter(|after| after.id == row.id)?;
            // A new name means that an `exec` may have come between the readings.
            if after.name == name || tries.next().is_none() {
                return Some(Self::new(&after.name, executable, arguments));
            }
            name = after.name;
        }
    }

    /// Whether it is the interpreter of a script of this name. Linux names the process after the script,
    /// and macOS does not.
    pub(super) fn runs_script(&self, name: &OsStr) -> bool {
        let is_its_script = |path: &Path| {
            // With no word on the process's folder, a relative path cannot be checked.
            path.is_relative()
                || path.is_file()
                    && files::read_part(path, 0, 256).is_ok_and(|start| {
                        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
                        let interpreter =
                            Path::new(&self.arguments[0]).file_name().unwrap_or_default();
                        line.starts_with(b"#!") && sys::find(line, interpreter.as_bytes()).is_some()
                    })
        };
        let paths = self.args().iter().take(2).filter(|word| word.as_bytes().contains(&b'/'));
        Backend::get() == Backend::Portable
            && paths
                .map(Path::new)
                .any(|path| path.file_name() == Some(name) && is_its_script(path))
    }

    /// The arguments after the program's own name.
    pub(super) fn args(&self) -> &[OsString] {
        self.arguments.get(1..).unwrap_or_default()
    }

    /// The SHA-256 of the arguments, each followed by a zero byte.
    pub(super) fn digest(&self) -> String {
        let mut words = Vec::new();
        for word in &self.arguments {
            words.extend_from_slice(word.as_bytes());
            words.push(0);
        }
        files::sha256(words.as_slice()).unwrap_or_default()
    }

    pub(super) fn size(&self) -> usize {
        self.arguments.iter().map(|word| word.len() + size_of::<OsString>()).sum()
    }

    /// The command line, for a report.
    pub(super) fn line(&self) -> String {
        ProcessLabel::command(&text::lossless(&self.name), &self.arguments)
    }
}
