//! Secrets that no report, log or evidence may show.
//!
//! A value is one if the test says so, or if it stands under a credential's name. Whatever the body
//! hides, it also learns, so a fixture needs no hook for what it puts into an event, an error or
//! the evidence. The body tells its warden, and that the runner, which serves many tests and keeps
//! a list for each.

mod decoded;
mod find;
mod list;
mod names;
mod spellings;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use serde_json::{Map, Value};

use super::mutex::lock;
pub use decoded::Decoded;
use find::{Counts, Found};
use list::{Reach, Source};
pub use list::{Secret, Secrets};

pub const HIDDEN: &str = "[token]";
/// Where text has been cut, this much of a secret is recognised beside the cut.
const SHORTEST_PART: usize = 4;
/// For each source, since each makes every search slower. Later ones are still hidden under their names.
const MAX_NOTICED: usize = 200;
const NOTICED_TEXT: usize = 1 << 20;

type Listener = Box<dyn Fn(&Secret) + Send>;

static KNOWN: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);
static IS_RUNNER: AtomicBool = AtomicBool::new(false);
/// Only a body has any.
static LISTENERS: Mutex<Vec<Listener>> = Mutex::new(Vec::new());

/// Has the runner recognise credentials only through each test's list, which knows what was revealed.
pub fn leave_to_each_test() {
    IS_RUNNER.store(true, Relaxed);
}

/// Has `listener` told of each new one before anything else goes on. It must not hide or learn any.
pub fn listen(listener: impl Fn(&Secret) + Send + 'static) {
    IS_RUNNER.store(false, Relaxed);
    lock(&LISTENERS).push(Box::new(listener));
}

/// Adds to this process's list, and says whether that changed it.
pub fn learn(secret: &Secret) -> bool {
    let listeners = lock(&LISTENERS);
    let is_new = lock(&KNOWN).learn(secret);
    if is_new {
        listeners.iter().for_each(|listener| listener(secret));
    }
    is_new
}

/// This process's list.
pub(crate) fn known() -> Secrets {
    lock(&KNOWN).clone()
}

/// The same, for another process.
pub fn all() -> Vec<Secret> {
    known().iter().cloned().collect()
}

/// Takes the test's word that `value` is a secret, or that it is none.
pub fn declare(value: &str, is_secret: bool) {
    let reach = if is_secret { Reach::Anywhere } else { Reach::Nowhere };
    learn(&Secret { value: value.into(), reach, source: Source::Test });
}

/// Learns the credential that a fake asks for.
pub fn guard(value: &str) {
    let least = if value.len() > SHORTEST_PART { Reach::Word } else { Reach::Named };
    add(value, names::reach(value).max(least), Source::Guard);
}

/// Whether the test has named `value` as a secret, or as what a fake asks for.
pub fn is_declared(value: &str) -> bool {
    known().iter().any(|it| it.source >= Source::Guard && !it.is_revealed() && it.value == value)
}

/// Learns a credential that stands under no name, such as one that is typed with the echo off.
pub fn notice_password(value: &str) {
    add(value, names::reach_without_name(value), Source::Given);
}

fn add(value: &str, reach: Reach, source: Source) {
    let known = known();
    let is_full = || known.iter().filter(|it| it.source == source).count() >= MAX_NOTICED;
    if !lock(&LISTENERS).is_empty()
        && (source == Source::Guard || !is_full())
        && !known.reveals(value)
        && learn(&Secret { value: value.into(), reach, source })
        && let Some(password) = spellings::basic_password(value)
    {
        add(&password, names::reach(&password), source.min(Source::Inherited));
    }
}

fn notice_found(found: &[Found], counts: Counts, source: Source) {
    for Found { value, .. } in found.iter().filter(|it| it.counts <= counts) {
        add(value, names::reach(value), source);
    }
}

/// Learns the credentials in what a program sends or is sent. `name` is that of its header, or empty.
pub fn notice(name: &str, input: &[u8]) {
    notice_found(&find::credentials(name, input), Counts::AsInput, Source::Noticed);
}

/// The same for a variable or an option that a program is given.
pub fn notice_given(name: &str, input: &[u8]) {
    notice_found(&find::credentials(name, input), Counts::AsInput, Source::Given);
}

/// The same for what may also be prose or source code, such as a file.
pub fn notice_text(text: &[u8]) {
    credentials("", &text[..text.len().min(NOTICED_TEXT)]);
}

/// The same for a variable that the run itself was given. It is real, so a random value needs no name.
pub fn notice_inherited(name: &OsStr, value: &OsStr) {
    let value = value.to_string_lossy();
    let name = if names::is_random(&value) { "secret".into() } else { name.to_string_lossy() };
    for found in find::credentials(&name, value.as_bytes()) {
        if found.counts <= Counts::AsInput {
            add(&found.value, names::reach_without_name(&found.value), Source::Inherited);
        }
    }
}

/// The same for a command line.
pub fn notice_words(words: &[String]) {
    let (words, mut option) = (Vec::from_iter(words.iter().map(String::as_str)), "");
    for word in &words {
        // The whole rest of `--password=a&b` is the value, but not that of `password=a&b=c`.
        let glued = word.split_once('=').filter(|(name, _)| is_option(name));
        let (name, value) = glued.unwrap_or((option, word));
        notice_given(name, value.as_bytes());
        if word.contains(' ') {
            let script = Vec::from_iter(word.split_whitespace());
            find::by_program(&script).into_iter().for_each(notice_password);
        }
        option = if is_option(word) { word } else { "" };
    }
    find::by_program(&words).into_iter().for_each(notice_password);
}

/// The same for everything in a document.
pub(crate) fn notice_in(name: &str, document: &Value) {
    match document {
        Value::String(text) => drop(credentials(name, text.as_bytes())),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                notice_in(name_of_item(name, items, index), item);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                notice_in(name_of_field(fields, key), value);
            }
            if let (Some(Value::String(input)), Some(Value::Array(words))) =
                (fields.get("stdin"), fields.get("arguments"))
                && words.iter().filter_map(Value::as_str).any(names::takes_a_credential_on_stdin)
            {
                notice_password(input.trim());
            }
        }
        _ => {}
    }
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && !word.contains([' ', '='])
}

/// What an item of the list `name` stands under: the option before it, if there is one.
pub(crate) fn name_of_item<'a>(name: &'a str, items: &'a [Value], index: usize) -> &'a str {
    items[..index].last().and_then(Value::as_str).filter(|it| is_option(it)).unwrap_or(name)
}

/// What a field stands under: its key, or the name in `{ "name": .., "value": .. }`.
pub(crate) fn name_of_field<'a>(fields: &'a Map<String, Value>, key: &'a str) -> &'a str {
    let name = (key == "value").then(|| fields.get("name")?.as_str());
    name.flatten().unwrap_or(key)
}

/// The same for a number. A short one under a credential's name is a count or a switch.
pub(crate) fn name_of_number<'a>(name: &'a str, digits: &str) -> &'a str {
    if digits.len() < SHORTEST_PART { "" } else { name }
}

/// Finds the credentials in `text`, and learns them.
fn credentials(name: &str, text: &[u8]) -> Vec<Found> {
    let found = if IS_RUNNER.load(Relaxed) { Vec::new() } else { find::credentials(name, text) };
    notice_found(&found, Counts::Always, Source::Noticed);
    found
}

/// Where `text`, which stands under `name`, has secrets.
pub(crate) fn spans(name: &str, text: &[u8]) -> Vec<Range<usize>> {
    let found = credentials(name, text);
    known().spans(text, &found, false, Source::Noticed)
}

/// Where it has those that may differ from run to run. No digest shows one, so the others can stay.
pub(crate) fn spans_for_digest(text: &[u8]) -> Vec<Range<usize>> {
    known().spans(text, &[], false, Source::Inherited)
}

/// `text` without any secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    hide_under("", text)
}

/// The same for the value of a field.
pub fn hide_under<'a>(name: &str, text: &'a str) -> Cow<'a, str> {
    list::as_text(text, list::mask(text.as_bytes(), &spans(name, text.as_bytes())))
}

/// The same for bytes that need not be UTF-8.
pub fn hide_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    hide_in_end(bytes, false)
}

/// The same for the end of a file or stream, which `is_cut` if it lacks its start.
pub fn hide_in_end(bytes: &[u8], is_cut: bool) -> Cow<'_, [u8]> {
    let found = credentials("", bytes);
    list::mask(bytes, &known().spans(bytes, &found, is_cut, Source::Noticed))
}

/// Hides them in every string, key and number of a document.
pub fn hide_in(document: &mut Value) {
    *document = hidden("", document);
}

fn hidden(name: &str, document: &Value) -> Value {
    match document {
        Value::String(text) => hide_under(name, text).into(),
        Value::Number(number) => {
            let digits = number.to_string();
            let is_secret = hide_under(name_of_number(name, &digits), &digits) == HIDDEN;
            if is_secret { HIDDEN.into() } else { document.clone() }
        }
        Value::Array(items) => {
            let mut shown = Vec::new();
            for (index, item) in items.iter().enumerate() {
                shown.push(hidden(name_of_item(name, items, index), item));
            }
            Value::Array(shown)
        }
        Value::Object(fields) => {
            let mut shown = Map::new();
            for (key, value) in fields {
                let value = hidden(name_of_field(fields, key), value);
                let mut key = hide(key).into_owned();
                while shown.contains_key(&key) {
                    key.push('\'');
                }
                shown.insert(key, value);
            }
            shown.into()
        }
        _ => document.clone(),
    }
}
