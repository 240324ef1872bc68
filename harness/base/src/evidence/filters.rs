//! A test's own rewriting of what its programs wrote, after the placeholders.

use std::borrow::Cow;

use regex::Regex;

use crate::{Error, Pattern, Result, secret, text};

/// Each regular expression with its replacement, in the order in which they apply.
#[derive(Clone, Default)]
pub struct Filters(Vec<(Regex, String)>);

impl Filters {
    pub fn add(&mut self, pattern: Pattern, replacement: &str) -> Result<(), Error> {
        let regex = pattern.compiled()?;
        let mut rest = replacement;
        while let Some((_, after)) = rest.split_once('$') {
            let group;
            (group, rest) = reference(after);
            if let Some(group) = group.filter(|group| !has_group(&regex, group)) {
                return Err(no_such_group(&regex, replacement, group));
            }
        }
        self.0.push((regex, replacement.into()));
        Ok(())
    }

    /// `text` must have its placeholders already, so that no filter sees a secret.
    pub fn apply(&self, text: &str) -> String {
        let mut filtered = text.to_owned();
        for (regex, replacement) in &self.0 {
            if !filtered.is_empty()
                && let Cow::Owned(changed) = regex.replace_all(&filtered, replacement.as_str())
            {
                filtered = changed;
            }
        }
        // A filter can put a secret together from pieces.
        if filtered == text { filtered } else { secret::hide(&filtered).into() }
    }

    /// The same for [`text::whole_lines`], whose remarks stay.
    pub fn apply_to_lines(&self, lines: String) -> String {
        if self.0.is_empty() {
            lines
        } else {
            text::between_remarks(&lines, &|own| self.apply(own))
        }
    }
}

/// The group that is named just after a `$`, as the `regex` crate reads it, and the text after that.
fn reference(text: &str) -> (Option<&str>, &str) {
    if let Some(rest) = text.strip_prefix('$') {
        return (None, rest);
    } else if let Some((group, rest)) = text.strip_prefix('{').and_then(|it| it.split_once('}')) {
        return (Some(group), rest);
    }
    let length = text.bytes().take_while(|&it| it.is_ascii_alphanumeric() || it == b'_').count();
    ((length > 0).then(|| &text[..length]), &text[length..])
}

fn has_group(regex: &Regex, group: &str) -> bool {
    match group.parse::<usize>() {
        Ok(number) => number < regex.captures_len(),
        Err(_) => regex.capture_names().any(|name| name == Some(group)),
    }
}

/// The `regex` crate would put nothing in its place, and the text would be gone in silence.
fn no_such_group(regex: &Regex, replacement: &str, group: &str) -> Error {
    let mut starts = (1..group.len()).rev().filter_map(|end| group.split_at_checked(end));
    let help = match starts.find(|(start, _)| has_group(regex, start)) {
        Some((meant, rest)) => {
            format!("to put `{rest}` after the group `{meant}`, write `${{{meant}}}{rest}`")
        }
        None => "for a dollar sign, write `$$`".into(),
    };
    let message = format!(
        "the replacement `{replacement}` names a group `{group}`, which /{regex}/ does not have"
    );
    Error::refused(message).note("help", help)
}
