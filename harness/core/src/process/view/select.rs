//! Describing a process by what it runs.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use harness_base::evidence::{object, stable};
use harness_base::{Error, Result, debug, files, text};
use harness_sys::FileId;
use serde_json::Value;

use super::image::Image;
use crate::lists;
use crate::scenario::Scenario;

/// Describes a process by what it runs. A `&str` converts into [`Select::name`].
#[derive(Clone)]
#[must_use = "a selector does nothing until a view is asked for it"]
pub struct Select(Vec<Criterion>);

#[derive(Clone)]
enum Criterion {
    Name(OsString),
    Executable(PathBuf),
    Args(Vec<OsString>),
    Arg(OsString),
}

impl Select {
    /// A process with this whole name, however long: the name that the kernel has for it, or the
    /// file name in its first argument. For a script run through `#!/bin/sh`, both count.
    ///
    /// A script that starts with `#!/usr/bin/env`, or is run as `sh script`, has the name of its
    /// interpreter. Select it by [`arg`](Self::arg) with its path.
    pub fn name(name: impl AsRef<OsStr>) -> Self {
        Self(vec![Criterion::Name(name.as_ref().into())])
    }

    /// A process that runs this very file, by device and inode, whatever it was launched as.
    ///
    /// A bare name is looked for on `PATH`, and means both a stub and the real program behind it.
    /// Another relative path is under [`Scenario::dir`](struct.Scenario.html#method.dir). Fakes are told apart by path.
    /// A script is refused, since the file that runs is its interpreter.
    ///
    /// A missing file is refused too. On macOS, a process is taken to run the file that is now at
    /// its path.
    pub fn executable(path: impl AsRef<Path>) -> Self {
        Self(vec![Criterion::Executable(path.as_ref().into())])
    }

    /// A process with exactly these arguments after the program's own name.
    ///
    /// Empty arguments count, and they need not be UTF-8.
    pub fn args(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self(vec![Criterion::Args(lists::owned::<OsStr>(arguments))])
    }

    /// A process that has this whole argument, in any position.
    pub fn arg(argument: impl AsRef<OsStr>) -> Self {
        Self(vec![Criterion::Arg(argument.as_ref().into())])
    }

    /// A process that `other` describes as well.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        self.0.extend(other.into().0);
        self
    }

    /// Finds the files that this names.
    pub(super) fn resolve(&self, scenario: &Scenario) -> Result<ResolvedSelect, Error> {
        let (mut files, mut doubt) = (Vec::new(), None);
        for test in &self.0 {
            match test {
                Criterion::Executable(path) => {
                    let search = std::env::var_os("PATH").unwrap_or_default();
                    let first = locate(scenario, path, &search)
                        .ok_or_else(|| refusal(path, "there is no such executable file"))?;
                    let mut either = vec![identify(path, &first)?];
                    let behind = locate(scenario, path, &scenario.original_path());
                    match behind.filter(|real| *real != first).map(|real| identify(&real, &real)) {
                        Some(Ok(real)) => either.push(real),
                        Some(Err(failure)) => doubt = Some(failure),
                        None => {}
                    }
                    files.push(either);
                }
                Criterion::Name(name)
                    if name.is_empty() || name.as_encoded_bytes().contains(&b'/') =>
                {
                    return Err(Error::refused(format!("{name:?} is not a process's name"))
                        .note("help", "give a file name, or a path to `Select::executable`"));
                }
                Criterion::Name(name) if name.to_string_lossy().contains(char::is_whitespace) => {
                    let message = format!("{name:?} has whitespace, and a name has no arguments");
                    let help = r#"write it as in `Select::name("rm").and(Select::arg("-f"))`"#;
                    doubt = Some(Error::refused(message).note("help", help));
                }
                _ => {}
            }
        }
        Ok(ResolvedSelect { select: self.clone(), files, doubt })
    }

    pub(super) fn stable(&self) -> Value {
        let entry = |test: &Criterion| match test {
            Criterion::Name(name) => object(&mut [("name", text::lossless(name).into())]),
            Criterion::Executable(path) => {
                object(&mut [("executable", text::lossless(path.as_ref()).into())])
            }
            Criterion::Args(all) => {
                object(&mut [("args", stable::line(all.iter().map(|word| text::lossless(word))))])
            }
            Criterion::Arg(word) => object(&mut [("arg", text::lossless(word).into())]),
        };
        self.0.iter().map(entry).collect()
    }
}

fn refusal(path: &Path, why: &str) -> Error {
    Error::refused(format!("cannot select by the executable {}: {why}", path.display()))
}

fn locate(scenario: &Scenario, path: &Path, search: &OsStr) -> Option<PathBuf> {
    let candidates = files::candidates(path.as_os_str(), search, scenario.dir());
    candidates.into_iter().find(|file| files::is_executable(file))
}

/// A real path, and the device and inode.
type File = (PathBuf, FileId);

fn identify(given: &Path, found: &Path) -> Result<File, Error> {
    let refuse = |why: &str| refusal(given, why);
    let mut start = [0; 2];
    let _ = std::fs::File::open(found).and_then(|mut file| file.read_exact(&mut start));
    if &start == b"#!" {
        return Err(refuse("it is a script, so the file that runs is its interpreter")
            .note("help", "select it with `Select::name` or `Select::arg`"));
    }
    let real = found.canonicalize().and_then(|real| Ok((real.metadata()?, real)));
    let (file, real) = real.map_err(|error| refuse(&error.to_string()))?;
    Ok((real, FileId::of(&file)))
}

/// Whether the file that ran is the one wanted; `None` if that cannot be told.
fn is_same((path, file): &File, (wanted_path, wanted): &File) -> Option<bool> {
    // Another file at the same path may be an earlier build of the same program.
    (file == wanted || path != wanted_path).then_some(file == wanted)
}

/// A [`Select`] whose files have been found.
pub(super) struct ResolvedSelect {
    select: Select,
    /// For each executable, the files that it may mean.
    files: Vec<Vec<File>>,
    /// Why finding no match would prove nothing.
    pub(super) doubt: Option<Error>,
}

impl ResolvedSelect {
    /// Whether `program` is described; `None` if what could be seen of it does not tell.
    pub(super) fn test(&self, program: &Image) -> Option<bool> {
        let arguments = Some(&program.arguments).filter(|all| !all.is_empty());
        let words = self.select.0.iter().map(|test| match test {
            Criterion::Name(name) if program.name == *name || program.runs_script(name) => {
                Some(true)
            }
            Criterion::Name(name) => {
                arguments.map(|all| Path::new(&all[0]).file_name() == Some(name))
            }
            Criterion::Executable(_) => Some(true),
            Criterion::Args(wanted) => arguments.map(|_| program.args() == wanted),
            Criterion::Arg(wanted) => arguments.map(|all| all.contains(wanted)),
        });
        let files = self.files.iter().map(|either| {
            let ran = program.executable.as_ref()?;
            let answers: Vec<_> = either.iter().map(|wanted| is_same(ran, wanted)).collect();
            let found = answers.contains(&Some(true));
            (found || !answers.contains(&None)).then_some(found)
        });
        let answers: Vec<_> = words.chain(files).collect();
        if answers.contains(&Some(false)) {
            return Some(false);
        }
        (!answers.contains(&None)).then_some(true)
    }
}

impl From<&str> for Select {
    fn from(name: &str) -> Self {
        Self::name(name)
    }
}

impl fmt::Display for Select {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phrase = |test: &Criterion| match test {
            Criterion::Name(name) => format!("the name `{}`", text::lossless(name)),
            Criterion::Executable(path) => format!("the executable {}", path.display()),
            Criterion::Args(all) if all.is_empty() => "no arguments".into(),
            Criterion::Args(all) => format!("the arguments `{}`", text::command_line(all)),
            Criterion::Arg(word) => format!("the argument `{}`", text::command_line(&[word])),
        };
        f.write_str(&self.0.iter().map(phrase).collect::<Vec<_>>().join(" and "))
    }
}

debug!(Select, |it| "Select({})", it);
