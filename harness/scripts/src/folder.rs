//! Gives a script's private folder the files that trycmd would have run it among.
//!
//! trycmd runs most scripts in the checkout itself: in their `.in` folder, or else in the package's.
//! Here the first is copied, and of the second only what a command names.

use std::path::{Component, Path, PathBuf};

use harness_base::{Error, Result};
use harness_core::scenario::Scenario;

use crate::script::{Action, Invocation, Program, Script};
use crate::source::Source;

pub(crate) struct Folder {
    /// `[ROOT]`, the copy of the `.in` folder.
    pub(crate) root: PathBuf,
    /// `[CWD]`, where commands start.
    pub(crate) cwd: PathBuf,
    /// What `root` is a copy of.
    pub(crate) base: Option<PathBuf>,
    /// Where trycmd would have started them, if that is in the checkout.
    original: Option<PathBuf>,
    /// What has been copied from there.
    pub(crate) copied: Vec<PathBuf>,
}

impl Folder {
    pub(crate) fn prepare(
        scenario: &Scenario,
        source: &Source,
        script: &Script,
    ) -> Result<Self, Error> {
        let beside =
            |path: &Option<PathBuf>| path.as_ref().map(|it| source.path.with_file_name(it));
        let usual =
            Some(source.path.with_extension("in")).filter(|it| it.symlink_metadata().is_ok());
        let cwd = beside(&script.files.cwd).map(real_folder).transpose()?;
        let base = beside(&script.files.base).or(usual).map(real_folder).transpose()?;
        let base = base.or(cwd.clone());
        let below_base = match (&cwd, &base) {
            (Some(cwd), Some(base)) => cwd
                .strip_prefix(base)
                .map_err(|_| Error::unproven("`fs.cwd` must be within `fs.base`"))?,
            _ => Path::new(""),
        };
        let is_sandbox = script.files.sandbox.unwrap_or(source.path.with_extension("out").exists());
        let original_root = match &base {
            Some(base) => base.clone(),
            None => real_folder(scenario.package_dir())?,
        };
        let original = (!is_sandbox).then(|| plain(&original_root.join(below_base)));

        // A path such as `../shared/data` needs as many folders above the root.
        let mut top = original_root.as_path();
        for step in &script.steps {
            if let (Action::Run(command) | Action::Start(command), Some(original)) =
                (&step.action, &original)
            {
                for path in named_files(command, original) {
                    top = top.ancestors().find(|above| path.starts_with(above)).unwrap_or(top);
                }
            }
        }
        let root =
            plain(&scenario.dir().join(original_root.strip_prefix(top).unwrap_or(Path::new(""))));
        match &base {
            Some(base) => copy(scenario, base, &root)?,
            None if root != scenario.dir() => drop(scenario.mkdir(&root)?),
            None => {}
        }
        Ok(Self { cwd: plain(&root.join(below_base)), root, base, original, copied: Vec::new() })
    }

    /// Copies the files of the checkout that `command` names, unless the script has made its own.
    pub(crate) fn provide_for(
        &mut self,
        scenario: &Scenario,
        command: &Invocation,
    ) -> Result<(), Error> {
        let Some(original) = &self.original else { return Ok(()) };
        for from in named_files(command, original) {
            let is_copied = |known: &PathBuf| from.starts_with(known);
            if self.base.iter().chain(&self.copied).any(is_copied) {
                continue;
            }
            let mut places = original.ancestors().zip(self.cwd.ancestors());
            let to =
                places.find_map(|(theirs, ours)| Some(ours.join(from.strip_prefix(theirs).ok()?)));
            let Some(to) = to else { continue };
            // A folder may be there only because a file in it was named before.
            let holds_a_copy = self.copied.iter().any(|known| known.starts_with(&from));
            if to.symlink_metadata().is_err() || holds_a_copy {
                let is_there = |path: &Path, is_folder: bool| !is_folder && to.join(path).exists();
                scenario.copy_without(&from, &to, &|path, is_folder| {
                    is_there(path, is_folder) || is_left_out(&from, path, is_folder)
                })?;
                self.copied.push(from);
            }
        }
        Ok(())
    }

    /// The arguments of `command` that trycmd would have found as files, and that are not here.
    pub(crate) fn not_provided(&self, command: &Invocation) -> Vec<String> {
        let mut missing = command.arguments.clone();
        missing.retain(|word| {
            self.original.as_ref().is_some_and(|it| self.base.is_none() && it.join(word).exists())
                && !self.cwd.join(word).exists()
        });
        missing
    }
}

/// What is there of the relative paths with a slash in a command's words. A bare word such as `src`
/// is too often something else.
fn named_files(command: &Invocation, original: &Path) -> Vec<PathBuf> {
    let mut words = Vec::from_iter(&command.arguments);
    for (_, value) in &command.env {
        words.extend(value);
    }
    if let Program::Named(program) = &command.program {
        words.push(program);
    }
    let mut files = Vec::new();
    for word in words {
        let mut consider = |part: &str| {
            let path = plain(&original.join(part));
            let is_relative = part.contains('/') && !part.starts_with('/');
            if is_relative && !original.starts_with(&path) && path.exists() && !is_generated(&path)
            {
                files.push(path);
            }
        };
        consider(word);
        word.split(|it: char| it.is_whitespace() || "=,:;|&<>()@'\"".contains(it))
            .for_each(consider);
    }
    files
}

fn copy(scenario: &Scenario, from: &Path, to: &Path) -> Result<(), Error> {
    scenario.copy_without(from, to, &|path, is_folder| is_left_out(from, path, is_folder)).map(drop)
}

/// A `.keep` is there only so that git keeps its folder.
fn is_left_out(top: &Path, path: &Path, is_folder: bool) -> bool {
    if is_folder { is_generated(&top.join(path)) } else { path.ends_with(".keep") }
}

/// Whether it is the folder of the running build, which is far too large to copy.
fn is_generated(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
        && std::env::current_exe().is_ok_and(|test| test.starts_with(folder))
}

/// Where git can make no symbolic link, it leaves a file with the link's target.
fn real_folder(mut path: PathBuf) -> Result<PathBuf, Error> {
    if let Ok(target) = std::fs::read_to_string(&path) {
        path.set_file_name(target.trim());
    }
    let real = path.canonicalize().and_then(|real| real.read_dir().map(|_| real));
    real.map_err(|error| Error::unproven(format!("cannot read {}: {error}", path.display())))
}

/// Without `.`, `..` and a last slash.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
