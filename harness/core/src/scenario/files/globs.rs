//! Which paths a list of globs leaves out, by the rules of `.gitignore`.

use std::path::Path;

use glob::{MatchOptions, Pattern};
use harness_base::{Error, Result};

pub(super) struct Globs(Vec<Glob>);

struct Glob {
    pattern: Pattern,
    only_folders: bool,
    /// It began with `!`, and so takes back what an earlier one has left out.
    keeps: bool,
}

impl Globs {
    pub(super) fn new(sources: &[String]) -> Result<Self, Error> {
        let mut all = Self(Vec::new());
        for source in sources.iter().filter(|it| !it.trim().is_empty()) {
            let refuse = |why: &str| Error::refused(format!("{source:?} {why}"));
            let glob = Glob::new(source).map_err(|why| refuse(&format!("is not a glob: {why}")))?;
            if glob.keeps && all.0.is_empty() {
                return Err(refuse("keeps nothing: put it after the glob that it overrules"));
            }
            all.0.push(glob);
        }
        for glob in all.0.iter().filter(|glob| glob.keeps) {
            let path = glob.pattern.as_str();
            let mut above = Path::new(path).ancestors().skip(1);
            let is_plain = |it: &Path| it.file_name().is_some_and(|name| name != "**");
            if let Some(folder) = above.find(|it| is_plain(it) && all.leave_out(it, true)) {
                let folder = folder.display();
                return Err(Error::refused(format!(
                    "\"!{path}\" keeps nothing: all of {folder} is left out; leave out \"{folder}/*\""
                )));
            }
        }
        Ok(all)
    }

    /// The last glob that matches decides.
    pub(super) fn leave_out(&self, path: &Path, is_folder: bool) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let last = self.0.iter().rfind(|glob| {
            (is_folder || !glob.only_folders)
                && glob.pattern.matches_with(&path.to_string_lossy(), options)
        });
        last.is_some_and(|glob| !glob.keeps)
    }
}

impl Glob {
    fn new(source: &str) -> Result<Self, &'static str> {
        let source = if source.ends_with("\\ ") { source } else { source.trim_end() };
        let body = source.strip_prefix('!').unwrap_or(source).trim_end_matches('/');
        let mut parts = Vec::from_iter((!body.contains('/')).then(|| "**".to_owned()));
        for part in body.split('/').filter(|part| !matches!(*part, "" | ".")) {
            parts.push(translate(part)?);
        }
        if parts.is_empty() || matches!(body, "" | ".") {
            return Err("it names nothing below the top");
        }
        Ok(Self {
            pattern: Pattern::new(&parts.join("/")).map_err(|error| error.msg)?,
            only_folders: source.ends_with('/'),
            keeps: source.starts_with('!'),
        })
    }
}

/// The glob for one name, as the `glob` crate spells it.
fn translate(part: &str) -> Result<String, &'static str> {
    if part == "**" {
        return Ok(part.into());
    } else if part == ".." {
        return Err("no path in a tree has `..`");
    }
    let (mut spelled, mut rest) = (String::new(), part.chars());
    while let Some(next) = rest.next() {
        let ahead = rest.as_str();
        match next {
            '\\' => spelled += &Pattern::escape(&rest.next().ok_or("it ends in `\\`")?.to_string()),
            '*' if ahead.starts_with('*') => {}
            '[' if ahead.starts_with("[:") => return Err("spell the class out, as in `[0-9]`"),
            '[' if ahead.starts_with('^') => {
                rest.next();
                spelled += "[!";
            }
            '{' if ahead.split_once('}').is_some_and(|(inside, _)| inside.contains(',')) => {
                return Err("give each choice as a glob of its own, or write `\\{` for a brace");
            }
            _ => spelled.push(next),
        }
    }
    Ok(spelled)
}
