//! Gives a script's private folder the files that trycmd would have run it among.
//!
//! trycmd runs most scripts in the checkout itself: in their `.in` folder, or else in the package's.
//! Here the first is copied. The second would get in the way of a script that makes its own files, so
//! that gets only what is named to the program under test.

use std::path::{Component, Path, PathBuf};

use harness_base::{Error, Result};
use harness_core::scenario::Scenario;
use harness_core::scenario::files::walk;

use crate::script::{Action, Invocation, Program, Script};
use crate::source::Source;

pub(crate) const MAX_ENTRIES: usize = 100_000;

pub(crate) struct Folder {
    scenario: Scenario,
    /// `[ROOT]`, the copy of the `.in` folder.
    pub(crate) root: PathBuf,
    /// `[CWD]`, where commands start.
    pub(crate) cwd: PathBuf,
    /// What `root` is a copy of.
    pub(crate) base: Option<PathBuf>,
    /// Where trycmd would have started the commands, if that is in the checkout.
    original: Option<PathBuf>,
    checkout: PathBuf,
    /// The folder of the script.
    scripts: PathBuf,
    /// What has been copied because a command named it.
    named: Vec<PathBuf>,
    /// What has been copied because a link led to it. Each copy's folder has its number here.
    linked: Vec<PathBuf>,
}

impl Folder {
    pub(crate) fn prepare(
        scenario: &Scenario,
        workspace: &Path,
        source: &Source,
        script: &Script,
    ) -> Result<Self, Error> {
        let beside =
            |path: &Option<PathBuf>| path.as_ref().map(|it| source.path.with_file_name(it));
        let cwd = beside(&script.files.cwd).map(real_folder).transpose()?;
        let base =
            beside(&script.files.base).or(source.beside("in")).map(real_folder).transpose()?;
        let base = base.or(cwd.clone());
        let below_base = match (&cwd, &base) {
            (Some(cwd), Some(base)) => cwd
                .strip_prefix(base)
                .map_err(|_| Error::unproven("`fs.cwd` must be within `fs.base`"))?,
            _ => Path::new(""),
        };
        let original_root = match &base {
            Some(base) => base.clone(),
            None => real_folder(scenario.package_dir())?,
        };
        let is_sandbox = script.files.sandbox.unwrap_or(source.beside("out").is_some());
        let original = (!is_sandbox).then(|| plain(&original_root.join(below_base)));
        let top = original.as_ref().map_or(&*original_root, |it| top(script, &original_root, it));
        let root =
            plain(&scenario.dir().join(original_root.strip_prefix(top).unwrap_or("".as_ref())));

        let mut folder = Self {
            scenario: scenario.clone(),
            cwd: plain(&root.join(below_base)),
            root: root.clone(),
            base,
            original,
            checkout: real_folder(workspace.into())?,
            scripts: real_folder(source.path.with_file_name(""))?,
            named: Vec::new(),
            linked: Vec::new(),
        };
        if root != scenario.dir() {
            scenario.mkdir(&root)?;
        }
        // One command cannot make its own input, so any file that it looks for is the package's.
        if folder.base.is_some() || (source.is_toml() && !is_sandbox) {
            folder.copy(&original_root, &root)?;
        }
        Ok(folder)
    }

    /// Copies the files of the checkout that `command` names, unless the script has made its own.
    pub(crate) fn provide_for(&mut self, command: &Invocation) -> Result<(), Error> {
        let Some(original) = self.original.clone() else { return Ok(()) };
        let names_all = command.arguments.iter().any(|word| word == "." || word == "./");
        if names_all
            && self.base.is_none()
            && self.cwd.read_dir().is_ok_and(|mut it| it.next().is_none())
        {
            self.copy(&original, &self.cwd.clone())?;
        }
        for from in named_files(command, &original) {
            if self.base.iter().chain(&self.named).any(|known| from.starts_with(known)) {
                continue;
            }
            let mut places = original.ancestors().zip(self.cwd.ancestors());
            let to =
                places.find_map(|(theirs, ours)| Some(ours.join(from.strip_prefix(theirs).ok()?)));
            let Some(to) = to else { continue };
            // A folder may be there only because a file in it was named before.
            let holds_a_copy = self.named.iter().any(|known| known.starts_with(&from));
            if to.symlink_metadata().is_err() || holds_a_copy {
                self.copy(&from, &to)?;
                self.named.push(from);
            }
        }
        Ok(())
    }

    /// The arguments of `command` that are files of the package, and that are not here.
    pub(crate) fn not_provided(&self, command: &Invocation) -> Vec<String> {
        let mut missing = command.arguments.clone();
        missing.retain(|word| {
            self.original.as_ref().is_some_and(|it| self.base.is_none() && it.join(word).exists())
                && !self.cwd.join(word).exists()
        });
        missing
    }

    /// Adds what is in `from` and not yet in `to`.
    fn copy(&mut self, from: &Path, to: &Path) -> Result<(), Error> {
        let has_scripts = self.scripts.starts_with(from);
        // With all the scripts in each one's copy, a suite's time would grow as the square of their number.
        let mut left_out = Vec::from_iter(self.base.is_none().then(|| self.scripts.clone()));
        // The program may have removed those.
        left_out.extend_from_slice(&self.named);
        let is_left_out = |path: &Path, is_folder: bool| {
            let whole = from.join(path);
            // A `.keep` is there only so that git keeps its folder.
            path.ends_with(".keep")
                || (has_scripts
                    && (path == Path::new(".git") || (is_folder && is_generated(&whole))))
                || left_out.contains(&whole)
        };
        let is_there =
            |path: &Path, is_folder: bool| !is_folder && to.join(path).symlink_metadata().is_ok();
        let entries =
            if from.is_dir() { walk(from, MAX_ENTRIES, &is_left_out)? } else { Vec::new() };
        self.scenario.copy_without(from, to, &|path, is_folder| {
            is_left_out(path, is_folder) || is_there(path, is_folder)
        })?;
        for (path, entry) in entries {
            if entry.is_symlink() {
                self.redirect(from, &path, to)?;
            }
        }
        Ok(())
    }

    /// Has the copy of a link into the checkout lead to a copy of its target, where it can do no harm.
    fn redirect(&mut self, from: &Path, link: &Path, to: &Path) -> Result<(), Error> {
        let original = from.join(link);
        let Ok(text) = original.read_link() else { return Ok(()) };
        let spelled = plain(&original.with_file_name(&text));
        let target = original.canonicalize().unwrap_or(spelled.clone());
        // trycmd too copies a sandbox's links as they are.
        let stays_inside = self.original.is_none() || spelled.starts_with(from);
        if !target.starts_with(&self.checkout) || (text.is_relative() && stays_inside) {
            return Ok(());
        }
        let known = self.linked.iter().position(|known| *known == target);
        let folder = self
            .scenario
            .scratch()
            .run()
            .join(format!("linked-{}", known.unwrap_or(self.linked.len())));
        let copy = folder.join(target.file_name().unwrap_or_default());
        if known.is_none() {
            self.linked.push(target.clone());
            self.scenario.mkdir(&folder)?;
            if target.exists() {
                self.copy(&target, &copy)?;
            }
        }
        self.scenario.symlink(&copy, &to.join(link)).map(drop)
    }
}

/// The folder of the checkout that the test's own stands for. A path such as `../shared/data` needs
/// as many folders above the root.
fn top<'a>(script: &Script, root: &'a Path, original: &Path) -> &'a Path {
    let mut top = root;
    for step in &script.steps {
        if let Action::Run(command) | Action::Start(command) = &step.action {
            for path in named_files(command, original) {
                top = top.ancestors().find(|above| path.starts_with(above)).unwrap_or(top);
            }
        }
    }
    top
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

/// Whether it is a build folder, which is far too large to copy.
fn is_generated(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists() || folder.join(".rustc_info.json").exists()
}

/// Where git can make no symbolic link, it leaves a file with the link's target.
pub(crate) fn real_folder(mut path: PathBuf) -> Result<PathBuf, Error> {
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
