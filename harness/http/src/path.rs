//! The path of a rule.

use super::request::decode;

/// A path, in which `{name}` and `{*name}` stand for segments.
#[derive(Clone)]
pub(super) struct PathPattern {
    pub(super) text: String,
    is_literal: bool,
    /// It also matches without its last segment.
    pub(super) is_tree: bool,
}

impl PathPattern {
    pub(super) fn new(text: &str) -> Self {
        Self { text: text.into(), is_literal: !text.contains(['{', '%']), is_tree: false }
    }

    /// `top`, and all below it as `{*path}`.
    pub(super) fn tree(top: &str) -> Self {
        Self { is_tree: true, ..Self::new(&format!("{}/{{*path}}", top.trim_end_matches('/'))) }
    }

    /// The pattern for requests with `method`, and why it cannot match as meant, if that is so.
    pub(super) fn for_method(method: &str, text: &str) -> (Self, Option<String>) {
        if method == "CONNECT" {
            let is_target = !text.contains('/') && (text.contains(':') || text.starts_with('{'));
            let mistake =
                || format!("{text:?} is no target of a CONNECT, such as \"example.com:443\"");
            return (Self::new(text), (!is_target).then(mistake));
        } else if (method, text) == ("OPTIONS", "*") {
            return (Self::new(text), None);
        }
        // After a mistake the test has failed. Do as it most likely meant, so that no echo buries the cause.
        (
            Self::new(&format!("/{}", text.strip_prefix('/').unwrap_or(text))),
            Self::new(text).mistake(),
        )
    }

    /// Why it cannot match as meant, if that is so.
    fn mistake(&self) -> Option<String> {
        let (before_last, _) = self.text.rsplit_once('/').unwrap_or_default();
        let why = if !self.text.starts_with('/') {
            "does not begin with `/`; a rule takes the path alone, such as \"/users\""
        } else if self.text.contains('?') {
            "has a query; match that with `with_query`"
        } else if before_last.contains("/{*") {
            "goes on after `{*..}`"
        } else {
            return None;
        };
        Some(format!("the path {:?} {why}", self.text))
    }

    /// Whether it is sure to match every path that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.captures(&other.text).is_some()
            && (self.text.contains("{*") || !other.text.contains("{*"))
    }

    /// What the placeholders matched, if `path` matches.
    pub(super) fn captures(&self, path: &str) -> Option<Vec<(String, String)>> {
        if self.is_literal && !path.contains('%') {
            return (self.text == path).then(Vec::new);
        }
        let (mut captures, mut segments) = (Vec::new(), path.split('/'));
        for wanted in self.text.split('/') {
            let segment =
                segments.next().or((self.is_tree && wanted.starts_with("{*")).then_some(""))?;
            match wanted.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
                Some(name) if name.starts_with('*') => {
                    let rest: Vec<_> = [segment].into_iter().chain(&mut segments).collect();
                    captures.push((name[1..].into(), decode(&rest.join("/"))));
                }
                Some(name) if !segment.is_empty() => captures.push((name.into(), decode(segment))),
                None if decode(wanted) == decode(segment) => {}
                _ => return None,
            }
        }
        segments.next().is_none().then_some(captures)
    }
}

/// The plainest spelling of a `path` that names a file: with no `.`, `..`, doubled or encoded slash.
pub(super) fn resolve(path: &str) -> String {
    let (path, mut kept) = (path.replace("%2f", "/").replace("%2F", "/"), Vec::new());
    for segment in path.split('/') {
        match decode(segment).as_str() {
            "" | "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept.extend(path.ends_with('/').then_some(""));
    format!("/{}", kept.join("/"))
}
