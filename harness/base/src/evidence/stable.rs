//! Builds the stable form.
//!
//! A fixture describes itself in plain JSON with real values, plus the marked values made here.
//! They are resolved when the test ends, so that a redaction added late applies to everything, and
//! so that nothing is quoted or sorted by a value that varies.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use serde_json::{Map, Value, json};

use super::placeholders::{Context, Placeholders};
use crate::base::{Bounded, Keep, files, secret, sort, text};
use crate::sys::Id;

// The keys of marked values, which no record or message has by chance.
const NUMBERED: &str = "\0harness\0numbered";
const LINE: &str = "\0harness\0line";
const LINES: &str = "\0harness\0lines";
const SET: &str = "\0harness\0set";
const CALLS: &str = "\0harness\0calls";
const LATER: &str = "\0harness\0later";

/// A process, which becomes `[pid-1]`, `[pid-2]`... in order of appearance.
pub fn pid(id: Id) -> Value {
    numbered("pid", json!(id))
}

/// A volatile value, which becomes `[kind-1]`, `[kind-2]`... Equal values get equal numbers.
pub(crate) fn numbered(kind: &str, value: Value) -> Value {
    json!({ NUMBERED: [kind, value] })
}

/// An argument list, which becomes one line, quoted where a word needs it.
pub fn line(words: impl IntoIterator<Item = String>) -> Value {
    let words = Vec::from_iter(words);
    secret::notice_words(&words);
    json!({ LINE: words })
}

/// Text, which becomes a list of its lines. A value that spans lines is replaced first.
pub fn lines(text: &str) -> Value {
    json!({ LINES: text })
}

impl Placeholders {
    /// A text that is costly, such as a digest. It is made only if the stable form is read, with
    /// the placeholders as they are by then.
    pub fn later(&mut self, make: Box<dyn Fn(&Self) -> String + Send + Sync>) -> Value {
        self.later.push((make.into(), OnceLock::new()));
        json!({ LATER: self.later.len() - 1 })
    }
}

/// `text` as it would read in the stable form.
pub fn normalize(text: &str, placeholders: &Placeholders, unordered: bool) -> String {
    Renderer::new(placeholders, unordered).text(text)
}

/// Calls, each with the times at which it began and ended (`u64::MAX` if it has not). They become
/// a list in order of time, in which calls that overlapped are sorted by their content.
pub fn calls(calls: impl IntoIterator<Item = (u64, u64, Value)>) -> Value {
    json!({ CALLS: calls.into_iter().collect::<Vec<_>>() })
}

/// Values whose order means nothing. They become a list that is sorted by their content.
pub fn unordered(values: impl IntoIterator<Item = Value>) -> Value {
    calls(values.into_iter().map(|value| (0, u64::MAX, value)))
}

/// Lines that become a sorted list, in which those that read alike stand once.
pub fn set(lines: Vec<String>) -> Value {
    json!({ SET: lines })
}

pub fn sorted_once(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    BTreeSet::from_iter(lines).into_iter().collect()
}

/// What a test did to a program: the first 10,000 things, and then `more`.
pub struct Steps(Bounded<String>);

impl Default for Steps {
    fn default() -> Self {
        Self(Bounded::of(Keep::First, 10_000))
    }
}

impl Steps {
    pub fn push(&mut self, step: String) {
        self.0.push(step, 0);
    }

    /// Puts them into `entry`, and says whether there were any.
    pub fn write_to(&self, entry: &mut Value) -> bool {
        let more = (self.0.dropped() > 0).then_some("more");
        if self.0.total() > 0 {
            entry["steps"] = self.0.iter().map(String::as_str).chain(more).collect();
        }
        self.0.total() > 0
    }
}

/// What `value` is sorted by among others whose order means nothing.
pub fn sort_key(value: &Value, placeholders: &Placeholders) -> String {
    Renderer::new(placeholders, true).outline(value).text
}

/// A volatile value, after its kind.
type Volatile = (String, String);

/// A value without the numbers of its placeholders, which depend on the order being decided.
struct Outline {
    text: String,
    /// What those placeholders stand for, in order.
    volatiles: Vec<Volatile>,
}

pub(super) struct Renderer<'a> {
    placeholders: &'a Placeholders,
    /// All calls count as overlapping, and ports are numbered like other volatile values.
    unordered: bool,
    /// For each kind of numbered value, the number of each value so far.
    numbers: HashMap<String, HashMap<String, usize>>,
    /// While making an outline: the volatile values that it has left out.
    left_out: Option<Vec<Volatile>>,
    /// Some overlapping calls differed only in their volatile values.
    has_ties: bool,
    /// To order such calls: for each volatile value, a digest of everywhere that it occurs.
    roles: Option<&'a HashMap<Volatile, String>>,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(placeholders: &'a Placeholders, unordered: bool) -> Self {
        let (numbers, left_out, has_ties, roles) = Default::default();
        Self { placeholders, unordered, numbers, left_out, has_ties, roles }
    }

    /// If calls have tied, the roles with which to render the `parts` again.
    ///
    /// Two clients that do the same under different ids tie. Which came first is chance, so they are
    /// told apart by what else each id was used for.
    pub(super) fn roles<'v>(
        &self,
        parts: impl Iterator<Item = &'v Value>,
    ) -> Option<HashMap<Volatile, String>> {
        self.has_ties.then_some(())?;
        let mut outlines = Vec::new();
        parts.for_each(|part| self.outline_pieces(part, &mut outlines));
        let mut roles: HashMap<Volatile, String> = HashMap::new();
        // The second pass adds what each value's neighbours were used for.
        for _ in 0..2 {
            let mut uses: HashMap<&Volatile, Vec<(String, usize)>> = HashMap::new();
            for Outline { text, volatiles } in &outlines {
                let beside: Vec<_> = volatiles.iter().map(|it| roles.get(it)).collect();
                let context = files::digest(&format!("{text}{beside:?}"));
                for (place, volatile) in volatiles.iter().enumerate() {
                    uses.entry(volatile).or_default().push((context.clone(), place));
                }
            }
            uses.values_mut().for_each(|uses| sort::ascending(uses));
            roles = uses
                .into_iter()
                .map(|(it, uses)| (it.clone(), files::digest(&format!("{uses:?}"))))
                .collect();
        }
        Some(roles)
    }

    /// A new renderer like this one, which orders tied calls by `roles`.
    pub(super) fn with_roles(&self, roles: &'a HashMap<Volatile, String>) -> Self {
        Self { roles: Some(roles), ..Self::new(self.placeholders, self.unordered) }
    }

    /// Outlines each call in `value`, and each other piece that has no calls in it.
    fn outline_pieces(&self, value: &Value, outlines: &mut Vec<Outline>) {
        match value {
            _ if !has_calls(value) => outlines.push(self.outline(value)),
            Value::Object(fields) => match fields.get(CALLS).and_then(Value::as_array) {
                Some(calls) => {
                    calls.iter().for_each(|call| self.outline_pieces(&call[2], outlines))
                }
                None => fields.values().for_each(|field| self.outline_pieces(field, outlines)),
            },
            _ => value
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|it| self.outline_pieces(it, outlines)),
        }
    }

    fn outline(&self, value: &Value) -> Outline {
        let mut renderer = Self::new(self.placeholders, self.unordered);
        (renderer.left_out, renderer.roles) = (Some(Vec::new()), self.roles);
        let text = renderer.render(value).to_string();
        Outline { text, volatiles: renderer.left_out.unwrap_or_default() }
    }

    /// `text` with its placeholders.
    fn text(&mut self, text: &str) -> String {
        self.text_in(text, Context::default())
    }

    fn text_in(&mut self, text: &str, context: Context<'_>) -> String {
        let applied = self.placeholders.apply_in(text, context);
        if !self.unordered {
            return applied;
        }
        let mut pieces = applied.split("[port-");
        let mut renumbered = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once(']').filter(|(number, _)| number.parse::<u16>().is_ok()) {
                Some((number, rest)) => renumbered += &(self.number("port", number.into()) + rest),
                None => renumbered += &format!("[port-{piece}"),
            }
        }
        renumbered
    }

    pub(super) fn render(&mut self, value: &Value) -> Value {
        self.render_in(value, Context::default())
    }

    fn render_in(&mut self, value: &Value, context: Context<'_>) -> Value {
        match value {
            Value::String(text) => self.text_in(text, context).into(),
            Value::Number(number) if number.is_u64() => {
                let digits = number.to_string();
                let name = secret::name_of_number(context.name, &digits);
                let replaced = self.text_in(&digits, Context { name, ..context });
                if replaced == digits { value.clone() } else { replaced.into() }
            }
            Value::Array(items) => self.items(items, context).into(),
            Value::Object(fields) => self.object(fields, context.in_crowd),
            _ => value.clone(),
        }
    }

    fn items(&mut self, items: &[Value], Context { name, in_crowd }: Context<'_>) -> Vec<Value> {
        let in_crowd = in_crowd
            || (self.placeholders.may_be_crowd(items.len())
                && self.placeholders.is_crowd(&json!(items).to_string()));
        let item = |(index, item)| {
            self.render_in(
                item,
                Context { name: secret::name_of_item(name, items, index), in_crowd },
            )
        };
        items.iter().enumerate().map(item).collect()
    }

    fn object(&mut self, fields: &Map<String, Value>, in_crowd: bool) -> Value {
        if let Some(pair) = fields.get(NUMBERED) {
            return self.number(pair[0].as_str().unwrap_or_default(), pair[1].to_string()).into();
        }
        if let Some(Value::Array(words)) = fields.get(LINE) {
            let words = self.items(words, Context::default());
            let words = words.iter().filter_map(|word| Some(word.as_str()?.into()));
            return text::line_of(&Vec::from_iter(words)).into();
        }
        if let Some(Value::String(whole)) = fields.get(LINES) {
            return text::escaped(&self.text(whole)).lines().collect();
        }
        if let Some(index) = fields.get(LATER).and_then(Value::as_u64)
            && let Some((make, text)) = self.placeholders.later.get(index as usize)
        {
            return text.get_or_init(|| make(self.placeholders)).as_str().into();
        }
        if let Some(Value::Array(lines)) = fields.get(SET) {
            let lines = lines.iter().map(|line| self.text(line.as_str().unwrap_or_default()));
            return sorted_once(lines).into();
        }
        if let Some(Value::Array(calls)) = fields.get(CALLS) {
            return self.calls(calls);
        }
        let mut sorted = Vec::from_iter(fields.iter().map(|(raw, it)| (self.text(raw), raw, it)));
        // The keys that have become alike vary, so their own order is chance.
        let outline = |value| self.outline(value).text;
        sort::by(&mut sorted, &|a, b| a.0.cmp(&b.0).then_with(|| outline(a.2).cmp(&outline(b.2))));
        let mut rendered = Map::new();
        for (mut key, raw, value) in sorted {
            // A number must not pass for a value that is missing.
            let value = if self.placeholders.has_field(&key) && !value.is_null() && value != "" {
                self.number(&key, value.to_string()).into()
            } else {
                let name = secret::name_of_field(fields, raw);
                self.render_in(value, Context { name, in_crowd })
            };
            // Two keys that became the same placeholder must both stay.
            while rendered.contains_key(&key) {
                key.push('\'');
            }
            rendered.insert(key, value);
        }
        rendered.into()
    }

    fn number(&mut self, kind: &str, value: String) -> String {
        if let Some(left_out) = &mut self.left_out {
            left_out.push((kind.into(), value));
            return kind.into();
        }
        let numbers = self.numbers.entry(kind.into()).or_default();
        let next = numbers.len() + 1;
        format!("[{kind}-{}]", numbers.entry(value).or_insert(next))
    }

    fn calls(&mut self, calls: &[Value]) -> Value {
        let time = |value: &Value| value.as_u64().unwrap_or(u64::MAX);
        let mut by_time: Vec<&Value> = calls.iter().collect();
        sort::by_key(&mut by_time, &|call| time(&call[0]));
        let mut groups: Vec<Vec<&Value>> = Vec::new();
        let mut busy_until = 0;
        for call in by_time {
            match groups.last_mut() {
                Some(group) if self.unordered || time(&call[0]) < busy_until => {
                    group.push(&call[2])
                }
                _ => groups.push(vec![&call[2]]),
            }
            busy_until = busy_until.max(time(&call[1]));
        }
        let mut rendered = Vec::new();
        for group in groups {
            if let [only] = group[..] {
                rendered.push(self.render(only));
                continue;
            }
            let mut group: Vec<_> =
                group.into_iter().map(|call| (self.outline(call), call)).collect();
            sort::by(&mut group, &|a, b| a.0.text.cmp(&b.0.text));
            for tied in group.chunk_by_mut(|a, b| a.0.text == b.0.text) {
                self.has_ties |= tied.iter().any(|(it, _)| it.volatiles != tied[0].0.volatiles);
                if let Some(roles) = self.roles {
                    let number =
                        |(kind, value): &Volatile| self.numbers.get(kind)?.get(value).copied();
                    let rank = |it: &Volatile| (number(it).unwrap_or(usize::MAX), roles.get(it));
                    sort::by_key(tied, &|(it, _)| {
                        it.volatiles.iter().map(rank).collect::<Vec<_>>()
                    });
                }
                rendered.extend(tied.iter().map(|(_, call)| self.render(call)));
            }
        }
        rendered.into()
    }
}

fn has_calls(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.contains_key(CALLS) || fields.values().any(has_calls),
        Value::Array(items) => items.iter().any(has_calls),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn any_value(rng: &mut StdRng, depth: u8) -> Value {
        let pieces = ["a", " ", "\n", "\r", "\\", "n", "%", "\x1b", "\0line", "/t/work", ":21233"];
        let text = |rng: &mut StdRng| -> String {
            (0..rng.random_range(0..3)).map(|_| *pieces.choose(rng).unwrap()).collect()
        };
        let count = rng.random_range(0..3);
        match rng.random_range(0..if depth == 0 { 3 } else { 5 }) {
            0 => [Value::Null, json!(1), json!(1.0), json!(21233)].choose(rng).unwrap().clone(),
            1 | 2 => text(rng).into(),
            3 => (0..count).map(|_| any_value(rng, depth - 1)).collect(),
            _ => (0..count).map(|_| (text(rng), any_value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn different_records_read_differently() {
        let (mut rng, mut placeholders) = (StdRng::seed_from_u64(3), Placeholders::default());
        placeholders.path("/t/work".as_ref(), "dir");
        placeholders.text("21233", "port-1");
        let mut seen = HashMap::new();
        for _ in 0..5000 {
            let value = any_value(&mut rng, 2);
            let shown = Renderer::new(&placeholders, false).render(&value).to_string();
            assert_eq!(*seen.entry(shown).or_insert(value.clone()), value);
        }
    }
}
