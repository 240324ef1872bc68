//! While an accepted fault lasts, the check fails whatever else is wrong. So it is tried with that repaired.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use harness_base::evidence::Finding;
use harness_base::{VecSet, text};

use super::judge::Case;
use super::model::{Disk, FileKind, Losses, Model};
use super::run::Run;
use super::user::User;
use super::{State, beside};

/// The faults that have not been mended yet.
pub(super) struct Damage<'a> {
    pub(super) run: &'a Run,
    pub(super) calls: Vec<&'a str>,
    /// The last point at which the folder was sound.
    pub(super) sound_point: usize,
}

#[derive(PartialEq)]
struct File {
    path: PathBuf,
    mode: u32,
    bytes: Vec<u8>,
}

impl Damage<'_> {
    /// Whether the check fails on `case` even with each good version of the files of these calls.
    pub(super) async fn hides_more(
        &self,
        user: &mut User<'_>,
        case: &Case<'_>,
        state: State,
    ) -> Result<bool, Finding> {
        let damaged = self.files(user, case.disk);
        let mut versions = self.good_versions(user, case.position.point);
        versions.retain(|files| *files != damaged);
        for files in &versions {
            user.put(case.disk)?;
            if replace(&damaged, files).is_err() || user.passes_trial(state.clone()).await {
                return Ok(false);
            }
        }
        Ok(!versions.is_empty())
    }

    /// The files before the damage, before one of the calls comes again after `point`, and at the end.
    fn good_versions(&self, user: &User<'_>, point: usize) -> Vec<Vec<File>> {
        let mut model = Model::new(&self.run.steps, Losses::default());
        while model.points() < self.sound_point && model.advance() {}
        let mut versions = vec![self.files(user, &model.intact())];
        while model.advance() {
            let call = model.next_call().filter(|_| model.points() >= point && versions.len() == 1);
            if call.is_some_and(|call| self.calls.contains(&user.plan.shown(call).as_str())) {
                versions.push(self.files(user, &model.intact()));
            }
        }
        versions.push(self.files(user, &model.intact()));
        versions.dedup();
        versions
    }

    /// The regular files of `disk` that the calls name.
    fn files(&self, user: &User<'_>, disk: &Disk<'_>) -> Vec<File> {
        let top = user.folder.path();
        let is_named = |path: &Path| {
            let path = format!(" {}", user.plan.shown(&text::lossless(path.as_os_str())));
            self.calls.iter().flat_map(|call| call.split(" ->")).any(|it| it.ends_with(&path))
        };
        let mut files = Vec::new();
        for (path, node) in disk.paths(top.parent().unwrap_or(top)) {
            if disk.kind(node) == FileKind::File && is_named(&path) {
                let (mode, bytes) = (disk.access(node).mode, disk.contents(node).to_vec());
                files.push(File { path, mode, bytes });
            }
        }
        files
    }
}

fn replace(damaged: &[File], good: &[File]) -> io::Result<()> {
    let paths = VecSet::from_iter(damaged.iter().chain(good).map(|file| &file.path));
    if !paths.iter().all(|path| beside::has_no_link_above(path)) {
        return Err(io::ErrorKind::NotFound.into());
    }
    for file in damaged {
        fs::remove_file(&file.path)?;
    }
    for file in good {
        let mut made = fs::File::create_new(&file.path)?;
        made.write_all(&file.bytes)?;
        made.set_permissions(Permissions::from_mode(file.mode))?;
    }
    Ok(())
}
