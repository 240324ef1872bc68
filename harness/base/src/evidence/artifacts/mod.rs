//! The files that a failed test leaves: where they go, and its full evidence.

mod copy;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use harness_sys::{OsText, message};
use serde_json::Value;

use crate::removal::{self, Mounts};
use crate::{Scratch, Test, files};

/// A link in each folder, whose target says which test's it is.
const OWNER: &str = ".owner";
const EVIDENCE: &str = "evidence.json";

/// Where one test's failure files go.
#[derive(Clone, Debug)]
pub struct Artifacts {
    /// `target/harness/<binary>/<test>`, and the folder to use when that one is another's.
    folders: [OsText; 2],
    owner: String,
}

message!(Artifacts { folders, owner });

impl Artifacts {
    pub fn of(test: &Test) -> Self {
        let (package, name) = (test.package.unwrap_or_default(), test.name());
        let owner = files::digest(&format!("{package} {} {name}", test.file));
        let name = name.replace("::", ".");
        let folders = [name.clone(), format!("{name}-{package}-{owner:.6}")]
            .map(|name| Self::root().join(test.binary()).join(files::file_name(&name)).into());
        Self { folders, owner }
    }

    /// A folder of another run of the same test, which must leave that of the first alone.
    #[inline]
    pub fn elsewhere(&self, folder: &Path) -> Self {
        Self { folders: [folder.into(), folder.into()], owner: self.owner.clone() }
    }

    /// The folder that has a folder for each test binary.
    pub fn root() -> &'static Path {
        static ROOT: LazyLock<PathBuf> = LazyLock::new(root);
        &ROOT
    }

    /// Whether a folder is some test's, and not the user's.
    pub fn is_marked(folder: &Path) -> bool {
        folder.join(OWNER).is_symlink()
    }

    /// Removes what this test's last run left. A folder without its mark is someone else's.
    pub fn clear(&self) {
        for folder in self.folders.iter().map(OsText::as_path) {
            if self.owns(folder) {
                removal::remove(folder, Mounts::Leave);
            }
        }
    }

    /// The folder to write to, which is made if need be.
    pub fn claim(&self) -> io::Result<&Path> {
        let folders = self.folders.each_ref().map(OsText::as_path);
        if let Some(ours) = folders.into_iter().find(|folder| self.owns(folder)) {
            return Ok(ours);
        }
        let make = |folder: &Path| {
            folder.parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().mode(0o700).create(folder)?;
            symlink(&self.owner, folder.join(OWNER))
        };
        make(folders[0]).map(|()| folders[0]).or_else(|_| make(folders[1]).map(|()| folders[1]))
    }

    /// The folder that a report names when none could be made.
    pub fn usual_folder(&self) -> &Path {
        self.folders[0].as_path()
    }

    fn owns(&self, folder: &Path) -> bool {
        !folder.is_symlink()
            && folder.join(OWNER).read_link().is_ok_and(|owner| owner == Path::new(&self.owner))
    }

    /// Writes the evidence and a copy of the test's files, and returns the folder.
    pub fn write(&self, document: &Value, scratch: &Scratch) -> io::Result<&Path> {
        let folder = self.claim()?;
        files::write_private(&folder.join(EVIDENCE), format!("{document:#}").as_bytes())?;
        copy::copy(scratch, folder)?;
        Ok(folder)
    }
}

/// `HARNESS_ARTIFACTS`, or `target/harness`.
fn root() -> PathBuf {
    if let Some(folder) = std::env::var_os("HARNESS_ARTIFACTS").filter(|it| !it.is_empty()) {
        return std::path::absolute(&folder).unwrap_or(folder.into());
    }
    let exe = std::env::current_exe().unwrap_or_default();
    let tagged =
        exe.ancestors().skip(1).take(6).find(|folder| folder.join("CACHEDIR.TAG").exists());
    let by_layout =
        exe.parent().filter(|deps| deps.ends_with("deps")).and_then(|deps| deps.ancestors().nth(2));
    tagged.or(by_layout).or(exe.parent()).unwrap_or(Path::new(".")).join("harness")
}
