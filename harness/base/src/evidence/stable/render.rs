//! Turns what the fixtures have described into the stable form.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::marks::{Call, Mark};
use crate::evidence::placeholders::{Context, Placeholders};
use crate::{VecMap, VecSet, files, secret, sort, text};

/// The stable form of each of the `parts` of one document.
pub(in crate::evidence) fn render(
    parts: &[&Value],
    placeholders: &Placeholders,
    unordered: bool,
) -> Vec<Value> {
    let mut first = Renderer::new(placeholders, unordered);
    let rendered = first.render_each(parts);
    if !first.has_ties {
        return rendered;
    }
    let roles = first.roles(parts);
    Renderer { roles: Some(&roles), ..Renderer::new(placeholders, unordered) }.render_each(parts)
}

/// `text` with its placeholders, as in the stable form.
pub fn normalize(text: &str, placeholders: &Placeholders, unordered: bool) -> String {
    Renderer::new(placeholders, unordered).text(text)
}

/// What `value` is sorted by among others whose order means nothing.
pub fn sort_key(value: &Value, placeholders: &Placeholders) -> String {
    Renderer::new(placeholders, true).outline(value).text
}

/// A volatile value, after its kind.
type Volatile = (String, String);

/// For each volatile value, a digest of everywhere that it occurs.
type Roles = VecMap<Volatile, String>;

/// A value without the numbers of its placeholders, which depend on the order being decided.
struct Outline<'v> {
    value: &'v Value,
    text: String,
    /// What those placeholders stand for, in order.
    volatiles: Vec<Volatile>,
}

struct Renderer<'a> {
    placeholders: &'a Placeholders,
    /// All calls count as overlapping, and ports are numbered like other volatile values.
    unordered: bool,
    /// It is inside a value to which the test's filters apply.
    is_filtering: bool,
    /// For each kind of numbered value, the number of each value so far.
    numbers: VecMap<String, HashMap<String, usize>>,
    /// While making an outline: the volatile values that it has left out.
    left_out: Option<Vec<Volatile>>,
    /// Some overlapping calls differed only in their volatile values.
    has_ties: bool,
    /// What orders such calls.
    roles: Option<&'a Roles>,
}

impl<'a> Renderer<'a> {
    fn new(placeholders: &'a Placeholders, unordered: bool) -> Self {
        let (is_filtering, numbers, left_out, has_ties, roles) = Default::default();
        Self { placeholders, unordered, is_filtering, numbers, left_out, has_ties, roles }
    }

    /// Two clients that do the same under different ids tie. Which came first is chance, so they are
    /// told apart by what else each id was used for.
    fn roles(&self, parts: &[&Value]) -> Roles {
        let mut outlines = Vec::new();
        for part in parts {
            self.outline_pieces(part, &mut outlines);
        }
        // The second pass adds what each value's neighbours were used for.
        refine(&refine(&Roles::new(), &outlines), &outlines)
    }

    /// Outlines each call in `value`, and each other piece that has no calls in it.
    fn outline_pieces<'v>(&self, value: &'v Value, outlines: &mut Vec<Outline<'v>>) {
        if has_calls(value) {
            for piece in pieces(value) {
                self.outline_pieces(piece, outlines);
            }
        } else {
            outlines.push(self.outline(value));
        }
    }

    fn outline<'v>(&self, value: &'v Value) -> Outline<'v> {
        let mut renderer = Self::new(self.placeholders, self.unordered);
        (renderer.left_out, renderer.roles) = (Some(Vec::new()), self.roles);
        renderer.is_filtering = self.is_filtering;
        let text = renderer.render(value).to_string();
        Outline { value, text, volatiles: renderer.left_out.unwrap_or_default() }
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

    fn render_each(&mut self, values: &[&Value]) -> Vec<Value> {
        let mut rendered = Vec::new();
        for value in values {
            rendered.push(self.render(value));
        }
        rendered
    }

    fn render(&mut self, value: &Value) -> Value {
        self.render_in(value, Context::default())
    }

    fn render_in(&mut self, value: &Value, context: Context<'_>) -> Value {
        if let Some(mark) = Mark::of(value) {
            return self.resolve(mark);
        }
        match value {
            Value::String(text) if self.is_filtering => {
                let shown = self.text_in(text, context);
                self.placeholders.filters.apply(&shown).into()
            }
            Value::String(text) => self.text_in(text, context).into(),
            Value::Number(number) if number.is_u64() => {
                let digits = number.to_string();
                let name = secret::name_of_number(context.name, &digits);
                let replaced = self.text_in(&digits, Context { name, ..context });
                if replaced == digits { value.clone() } else { replaced.into() }
            }
            Value::Array(items) => {
                let in_crowd = context.in_crowd
                    || (self.placeholders.may_be_crowd(items.len())
                        && self.placeholders.is_crowd(&value.to_string()));
                Value::Array(self.items(items, Context { in_crowd, ..context }))
            }
            Value::Object(fields) => self.object(fields, context.in_crowd),
            _ => value.clone(),
        }
    }

    fn resolve(&mut self, mark: Mark<'_>) -> Value {
        let mut texts: Vec<String> = Vec::new();
        match mark {
            Mark::Pid(id) => self.number("pid", id.to_string()).into(),
            Mark::Line(words) => {
                if let Value::Array(words) = self.render(words) {
                    for word in words {
                        texts.extend(word.as_str().map(String::from));
                    }
                }
                text::line_of(&texts).into()
            }
            Mark::Lines(whole) => {
                let shown = self.text(whole);
                for line in text::escaped(&self.placeholders.filters.apply_to_lines(shown)).lines()
                {
                    texts.push(line.into());
                }
                texts.into()
            }
            Mark::Filtered(value) => {
                let was_filtering = std::mem::replace(&mut self.is_filtering, true);
                let rendered = self.render(value);
                self.is_filtering = was_filtering;
                rendered
            }
            Mark::Set(lines) => {
                for line in lines {
                    texts.push(self.text(line.as_str().unwrap_or_default()));
                }
                VecSet::from(texts).into_vec().into()
            }
            Mark::Calls(calls) => self.calls(calls),
            Mark::Later(index) => match self.placeholders.later.get(index) {
                Some((make, text)) => text.get_or_init(|| make(self.placeholders)).as_str().into(),
                None => Value::Null,
            },
        }
    }

    fn items(&mut self, items: &[Value], context: Context<'_>) -> Vec<Value> {
        let mut rendered = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let name = secret::name_of_item(context.name, items, index);
            rendered.push(self.render_in(item, Context { name, ..context }));
        }
        rendered
    }

    fn object(&mut self, fields: &Map<String, Value>, in_crowd: bool) -> Value {
        let mut sorted = Vec::new();
        for (raw, value) in fields {
            sorted.push((self.text(raw), raw, value));
        }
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
        let numbers = self.numbers.or_default(kind.into());
        let next = numbers.len() + 1;
        format!("[{kind}-{}]", numbers.entry(value).or_insert(next))
    }

    fn calls(&mut self, mut calls: Vec<Call<'_>>) -> Value {
        sort::by(&mut calls, &|a, b| a.began.cmp(&b.began));
        let (mut rendered, mut overlapping, mut busy_until) = (Vec::new(), Vec::new(), 0);
        for call in &calls {
            if !self.unordered && call.began >= busy_until {
                rendered.append(&mut self.overlapping(&overlapping));
                overlapping.clear();
            }
            overlapping.push(call.content);
            busy_until = busy_until.max(call.ended);
        }
        rendered.append(&mut self.overlapping(&overlapping));
        Value::Array(rendered)
    }

    /// Calls that overlapped, sorted by their content.
    fn overlapping(&mut self, calls: &[&Value]) -> Vec<Value> {
        if calls.len() < 2 {
            return self.render_each(calls);
        }
        let (mut outlines, mut rendered) = (Vec::new(), Vec::new());
        for call in calls {
            outlines.push(self.outline(call));
        }
        sort::by(&mut outlines, &|a, b| a.text.cmp(&b.text));
        for tied in outlines.chunk_by_mut(|a, b| a.text == b.text) {
            for outline in &*tied {
                self.has_ties |= outline.volatiles != tied[0].volatiles;
            }
            if let Some(roles) = self.roles {
                sort::by_key(tied, &|outline| self.rank(outline, roles));
            }
            for outline in &*tied {
                rendered.push(self.render(outline.value));
            }
        }
        rendered
    }

    /// A value that has a number already comes before one that has none.
    fn rank<'r>(
        &self,
        outline: &Outline<'_>,
        roles: &'r Roles,
    ) -> Vec<(usize, Option<&'r String>)> {
        let mut rank = Vec::new();
        for volatile @ (kind, value) in &outline.volatiles {
            let number = self.numbers.get(kind).and_then(|numbers| numbers.get(value));
            rank.push((*number.unwrap_or(&usize::MAX), roles.get(volatile)));
        }
        rank
    }
}

/// The roles of the volatile values in `outlines`, given what is `known` of those beside them.
fn refine(known: &Roles, outlines: &[Outline<'_>]) -> Roles {
    let mut uses = Vec::new();
    for Outline { text, volatiles, .. } in outlines {
        let mut beside = Vec::new();
        for volatile in volatiles {
            beside.push(known.get(volatile));
        }
        let context = files::digest(&format!("{text}{beside:?}"));
        for (place, volatile) in volatiles.iter().enumerate() {
            uses.push((volatile, (context.clone(), place)));
        }
    }
    sort::ascending(&mut uses);
    let mut roles = Roles::new();
    for of_one in uses.chunk_by(|a, b| a.0 == b.0) {
        let mut places = Vec::new();
        for (_, place) in of_one {
            places.push(place);
        }
        roles.insert(of_one[0].0.clone(), files::digest(&format!("{places:?}")));
    }
    roles
}

/// What `value` holds directly: its calls, its fields or its items.
fn pieces(value: &Value) -> Vec<&Value> {
    let mut pieces = Vec::new();
    match (Mark::of(value), value) {
        (Some(Mark::Calls(calls)), _) => calls.iter().for_each(|call| pieces.push(call.content)),
        (None, Value::Object(fields)) => fields.iter().for_each(|(_, field)| pieces.push(field)),
        (None, Value::Array(items)) => items.iter().for_each(|item| pieces.push(item)),
        _ => {}
    }
    pieces
}

fn has_calls(value: &Value) -> bool {
    matches!(Mark::of(value), Some(Mark::Calls(_)))
        || pieces(value).iter().any(|piece| has_calls(piece))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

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
