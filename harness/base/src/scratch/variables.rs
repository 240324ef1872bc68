//! The variables that keep tools to a test's own folders, and the user's values that they replace.

use std::env::{split_paths, var_os};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::OnceLock;

use super::Scratch;

/// What leads into a home, each with its place in the private one.
const IN_HOME: [(&str, &str); 5] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("CARGO_INSTALL_ROOT", ".cargo"),
];
/// Where tools that are installed in the real home find themselves, unless the variable says.
const TOOLS: [(&str, &str); 7] = [
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("VOLTA_HOME", ".volta"),
];

type Variable = (&'static str, OsString);

static REPLACED: OnceLock<Vec<(&str, Option<OsString>)>> = OnceLock::new();

impl Scratch {
    /// The variables that keep common tools to the test's own files and servers.
    pub fn variables(&self) -> Vec<Variable> {
        let mut all = self.home_variables();
        all.extend([
            ("TMPDIR", self.tmp().into()),
            ("GIT_CEILING_DIRECTORIES", self.root().into()),
            ("TMUX_TMPDIR", self.side().into()),
            ("SCREENDIR", self.side().join("screen").into()),
        ]);
        all
    }

    fn home_variables(&self) -> Vec<Variable> {
        let mut all = vec![("HOME", self.home().into()), ("XDG_RUNTIME_DIR", self.run().into())];
        all.extend(IN_HOME.map(|(name, folder)| (name, self.home().join(folder).into())));
        all
    }

    /// What the test's own process is to set. It must still have the user's values, which are kept.
    pub fn variables_for_body(&self) -> Vec<Variable> {
        let names = self.home_variables().into_iter().map(|(name, _)| name);
        REPLACED.get_or_init(|| names.map(|name| (name, var_os(name))).collect());
        let mut all = self.variables();
        let Some(home) = var_os("HOME") else { return all };
        let path = var_os("PATH").unwrap_or_default();
        for (name, folder) in TOOLS {
            let folder = Path::new(&home).join(folder);
            // Rust's own proxies are often installed elsewhere.
            let is_used = ["CARGO_HOME", "RUSTUP_HOME"].contains(&name)
                || split_paths(&path).any(|it| it.starts_with(&folder));
            if is_used && var_os(name).is_none() && folder.is_dir() {
                all.push((name, folder.into()));
            }
        }
        all
    }
}

/// What the user had for each variable that now leads to the private home.
pub fn replaced() -> &'static [(&'static str, Option<OsString>)] {
    REPLACED.get().map_or(&[], Vec::as_slice)
}

/// A variable of this process, as it would be with the user's own home.
pub fn of_user(name: &OsStr) -> Option<OsString> {
    let replaced = replaced().iter().find(|(known, _)| name == *known);
    replaced.map_or_else(|| var_os(name), |(_, value)| value.clone())
}
