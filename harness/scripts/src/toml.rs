//! Reads a `.toml` script, which is one command, and finds the files beside it.

use std::ops::Range;
use std::path::Path;

use harness_base::{Error, Result};
use toml_span::Value;
use toml_span::tokens::{Token, Tokenizer};

use crate::script::{Action, Files, Invocation, Program, Script, Status, StatusPlace, Step, Text};
use crate::source::{self, Source};

const KEYS: &str = "bin.name, bin.path, args, env.inherit, env.add, env.remove, stdin, stdout, stderr, \
    stderr-to-stdout, status, binary, timeout, fs.cwd, fs.base, fs.sandbox and may-crash";
const STATUSES: &str = r#""success", "failed", "interrupted", "skipped" or { code = 2 }"#;

/// One value that is no table.
struct Entry<'a> {
    source: &'a Source,
    /// With those of the tables around it, as in `env.add.NAME`.
    key: String,
    /// Where that ends.
    offset: usize,
    value: &'a Value<'a>,
}

pub(crate) fn parse(source: &Source, root: &Path) -> Result<Script, Error> {
    let document = toml_span::parse(&source.text).map_err(|error| {
        source.mistake(source.line_at(error.span.start), &format!("this is not TOML: {error}"))
    })?;
    let mut entries = Vec::new();
    flatten(source, "", &document, &mut entries);
    let is_alone =
        ["stdin", "stdout", "stderr", "in", "out"].iter().all(|it| source.beside(it).is_none());
    if entries.is_empty() && is_alone {
        return Ok(Script::default());
    }

    let (mut command, mut files) = (Box::<Invocation>::default(), Files::default());
    let (mut stdout, mut stderr) =
        (source.beside("stdout").map(Text::File), source.beside("stderr").map(Text::File));
    let mut status = None;
    let first_key = start_of_keys(&source.text);
    let mut status_place = StatusPlace::NewKey(first_key);
    let (mut line, mut is_ignored) = (source.line_at(first_key), false);
    for entry in &entries {
        match &*entry.key {
            "bin" if entry.value.as_str() == Some("ignore") => is_ignored = true,
            "bin.name" | "bin.path" if !matches!(command.program, Program::Usual) => {
                return Err(entry.mistake("give either `bin.name` or `bin.path`"));
            }
            "bin.name" => (command.program, line) = (Program::Named(entry.text()?), entry.line()),
            "bin.path" => {
                (command.program, line) = (Program::At(entry.text()?.into()), entry.line())
            }
            "args" => {
                command.arguments = match entry.value.as_str().map(shlex::split) {
                    Some(words) => words.ok_or_else(|| entry.mistake("a quote is never closed"))?,
                    None => entry.list()?,
                };
            }
            "env.inherit" => command.clears_env = !entry.flag()?,
            "env.remove" => {
                for name in entry.list()? {
                    command.env.insert(0, (name, None));
                }
            }
            key if key.starts_with("env.add.") => {
                command.env.push((key["env.add.".len()..].into(), Some(entry.text()?)));
            }
            "stdin" => command.stdin = Some(entry.text()?.into()),
            "stdout" => stdout = Some(Text::Quoted(entry.text()?, entry.quoted_range())),
            "stderr" => stderr = Some(Text::Quoted(entry.text()?, entry.quoted_range())),
            "stderr-to-stdout" => command.merges_stderr = entry.flag()?,
            "status" => {
                let named = entry.value.as_str().and_then(Status::named);
                status = Some(named.ok_or_else(|| entry.wants(STATUSES))?);
                status_place = StatusPlace::Value(entry.quoted_range());
            }
            "status.code" => {
                let code = entry.value.as_integer().and_then(|code| code.try_into().ok());
                status = Some(Status::Code(code.ok_or_else(|| entry.wants("an exit code"))?));
                status_place = StatusPlace::Number(entry.value.span.start..entry.value.span.end);
            }
            "binary" => command.is_binary = entry.flag()?,
            "timeout" => {
                let limit = humantime::parse_duration(&entry.text()?);
                command.timeout = Some(limit.map_err(|_| entry.wants(r#"a time, such as "30s""#))?);
            }
            "fs.cwd" => files.cwd = Some(entry.text()?.into()),
            "fs.base" => files.base = Some(entry.text()?.into()),
            "fs.sandbox" => files.sandbox = Some(entry.flag()?),
            "may-crash" => command.may_crash = entry.flag()?,
            // trycmd passes over it, and so over a misspelt `stdout`.
            key => {
                return Err(entry.mistake(&format!("there is no key `{key}`")).note("keys", KEYS));
            }
        }
    }
    if let (None, Some(file)) = (&command.stdin, source.beside("stdin")) {
        command.stdin = Some(source::read(&file, root)?);
    }
    let status = if is_ignored { Some(Status::Skipped) } else { status };
    let action = Action::Run(command);
    let step = Step { line, action, target: None, status, status_place, text: stdout, stderr };
    Ok(Script { steps: vec![step], files, passed_over: None })
}

fn flatten<'a>(source: &'a Source, prefix: &str, table: &'a Value<'a>, all: &mut Vec<Entry<'a>>) {
    let Some(table) = table.as_table() else { return };
    for (name, value) in table {
        let key = format!("{prefix}{}", name.name);
        let is_section = matches!(&*key, "env" | "env.add" | "fs");
        if value.as_table().is_some_and(|table| is_section || !table.is_empty()) {
            flatten(source, &format!("{key}."), value, all);
        } else {
            all.push(Entry { source, key, offset: name.span.end, value });
        }
    }
}

/// After the comments with which the file opens.
fn start_of_keys(text: &str) -> usize {
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        if !line.ends_with('\n') || (!line.trim().is_empty() && !line.trim().starts_with('#')) {
            break;
        }
        offset += line.len();
    }
    offset
}

impl Entry<'_> {
    fn line(&self) -> u32 {
        self.source.line_at(self.offset)
    }

    fn mistake(&self, message: &str) -> Error {
        self.source.mistake(self.line(), message)
    }

    fn wants(&self, what: &str) -> Error {
        self.mistake(&format!("`{}` must be {what}", self.key))
    }

    fn text(&self) -> Result<String, Error> {
        self.value.as_str().map(String::from).ok_or_else(|| self.wants("a string"))
    }

    fn flag(&self) -> Result<bool, Error> {
        self.value.as_bool().ok_or_else(|| self.wants("true or false"))
    }

    fn list(&self) -> Result<Vec<String>, Error> {
        let (wrong, mut all) = (|| self.wants("a list of strings"), Vec::new());
        for item in self.value.as_array().ok_or_else(wrong)? {
            all.push(item.as_str().ok_or_else(wrong)?.to_owned());
        }
        Ok(all)
    }

    /// Where its string stands. The parser's own span leaves out the quotes.
    fn quoted_range(&self) -> Range<usize> {
        let after_key = &self.source.text[self.offset..];
        let value = after_key.split_once('=').unwrap_or_default().1.trim_start();
        let start = self.source.text.len() - value.len();
        match Tokenizer::new(value).step() {
            Ok(Some((_, Token::String { src, .. }))) => start..start + src.len(),
            _ => start..start,
        }
    }
}

/// `text` as a TOML string, with a line of the file for each of its own.
pub(crate) fn quoted(text: &str) -> String {
    let is_long = text.contains('\n');
    let mut inside = String::new();
    for character in text.chars() {
        match character {
            '"' if is_long && !inside.ends_with("\"\"") => inside.push('"'),
            '"' | '\\' => inside.extend(['\\', character]),
            '\n' | '\t' => inside.push(character),
            _ if character.is_control() => inside += &format!("\\u{:04X}", character as u32),
            _ => inside.push(character),
        }
    }
    if is_long { format!("\"\"\"\n{inside}\"\"\"") } else { format!("\"{inside}\"") }
}
