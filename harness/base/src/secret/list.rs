//! A list of secrets, and where they are in a text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use harness_sys::message;

use super::decoded::{Decoded, occurrences, run};
use super::find::{self, Counts, Found};
use super::spellings::{self, Spelling};
use super::{HIDDEN, SHORTEST_PART};
use crate::sort;
use crate::text::{ceil_boundary, floor_boundary};

/// A shorter one may meet a line break by chance.
const SHORTEST_WRAPPED: usize = 6;
/// How much of the end of a stream is searched for the beginning of a secret.
const LONGEST_BEGINNING: usize = 16 << 10;
const CUT: &[u8] = "…".as_bytes();

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub(super) value: String,
    pub(super) reach: Reach,
    pub(super) source: Source,
}

message!(Secret { value, reach, source });

/// Where a value is hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// The test has revealed it.
    Nowhere,
    /// Under a credential's name.
    Named,
    /// Wherever it is a whole word.
    Word,
    Anywhere,
}

message! { enum Reach { Nowhere, Named, Word, Anywhere } }

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// It stood under a credential's name in a message or in output, of which there may be a flood.
    Noticed,
    /// A program was given it as a credential.
    Given,
    /// So it was from the environment of the run, and it may differ from machine to machine.
    Inherited,
    /// A fake asks for it.
    Guard,
    /// The test has said what it is.
    Test,
}

message! { enum Source { Noticed, Given, Inherited, Guard, Test } }

impl Secret {
    /// Whether this says that a value is no secret.
    pub fn is_revealed(&self) -> bool {
        self.reach == Reach::Nowhere
    }
}

struct Entry {
    secret: Secret,
    spellings: Vec<Spelling>,
}

/// It is cheap to clone.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Vec<Arc<Entry>>>);

impl Secrets {
    /// Adds one, and says whether that changed anything. The test has the last word on a value.
    pub fn learn(&mut self, secret: &Secret) -> bool {
        let place = self.0.iter().position(|it| it.secret.value == secret.value);
        let mut secret = secret.clone();
        if let Some(known) = place.map(|place| &self.0[place].secret) {
            if secret.source != Source::Test {
                secret.reach = secret.reach.max(known.reach);
                secret.source = secret.source.max(known.source);
                if known.source == Source::Test {
                    return false;
                }
            }
            if secret == *known {
                return false;
            }
        } else if secret.value.is_empty() {
            return false;
        }
        let spellings =
            if secret.reach > Reach::Named { spellings::of(&secret.value) } else { Vec::new() };
        let entries = Arc::make_mut(&mut self.0);
        place.map(|place| entries.remove(place));
        entries.push(Arc::new(Entry { secret, spellings }));
        true
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Secret> {
        self.0.iter().map(|entry| &entry.secret)
    }

    /// Whether the test has revealed `value`, which may be encoded.
    pub(super) fn reveals(&self, value: &str) -> bool {
        let decoded = |value: &str| Decoded::new(value.as_bytes()).bytes.into_owned();
        self.iter().any(|it| it.is_revealed() && decoded(&it.value) == decoded(value))
    }

    /// `text` without any of them, nor any other credential that stands under its name.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        as_text(text, self.hide_in_end(text.as_bytes(), false))
    }

    /// The same for the end of a file or stream, which `is_cut` if it lacks its start.
    pub fn hide_in_end<'a>(&self, bytes: &'a [u8], is_cut: bool) -> Cow<'a, [u8]> {
        let found = find::credentials("", bytes);
        mask(bytes, &self.spans(bytes, &found, is_cut, Source::Noticed))
    }

    /// How many bytes at the end of `text` may be the beginning of a secret.
    pub fn begun(&self, text: &str) -> usize {
        let end = &text.as_bytes()[text.len().saturating_sub(LONGEST_BEGINNING)..];
        // A finished line does not wait for the sake of its last letter.
        let shortest = if text.ends_with('\n') { SHORTEST_PART } else { 1 };
        if self.0.is_empty() {
            return 0;
        }
        let mut start = end.len();
        for view in &views(end) {
            for entry in self.0.iter() {
                for spelling in &entry.spellings {
                    let (length, whole) = (begun(&view.bytes, &spelling.bytes), view.bytes.len());
                    if length >= shortest {
                        start = start.min(view.origin(whole - length..whole).start);
                    }
                }
            }
        }
        end.len() - start
    }

    /// Where `text` has those of at least this source, or what was `found`, in order and apart.
    pub(super) fn spans(
        &self,
        text: &[u8],
        found: &[Found],
        is_cut: bool,
        source: Source,
    ) -> Vec<Range<usize>> {
        let (mut spans, mut entries) = (Vec::new(), Vec::new());
        for entry in self.0.iter() {
            if entry.secret.source >= source {
                entries.push(&**entry);
            }
        }
        for Found { range, value, counts } in found {
            if *counts == Counts::Always && !self.reveals(value) {
                spans.push(range.clone());
            }
            // A known value may go on past the place at which this one seemed to end.
            for Entry { secret, .. } in &entries {
                if secret.reach == Reach::Named
                    && secret.value.len() >= range.len()
                    && text[range.start..].starts_with(secret.value.as_bytes())
                {
                    spans.push(range.start..range.start + secret.value.len());
                }
            }
        }
        if entries.iter().any(|entry| !entry.spellings.is_empty()) {
            spans.append(&mut spelled(&entries, text, is_cut));
        }
        // A secret may be part of the mask itself, which must survive a second pass.
        spans.retain(|span| {
            let around = span.end.saturating_sub(HIDDEN.len())..span.start + HIDDEN.len();
            let around = text.get(around.start..around.end.min(text.len())).unwrap_or_default();
            harness_sys::find(around, HIDDEN.as_bytes()).is_none()
        });
        sort::by(&mut spans, &|a, b| a.start.cmp(&b.start));
        spans.dedup_by(|next, span| {
            let overlaps = next.start < span.end;
            span.end = if overlaps { span.end.max(next.end) } else { span.end };
            overlaps
        });
        spans
    }
}

/// Where `text` has a spelling of any of the `entries`.
fn spelled(entries: &[&Entry], text: &[u8], is_cut: bool) -> Vec<Range<usize>> {
    let (views, mut spans) = (views(text), Vec::new());
    for view in &views {
        let cuts = occurrences(&view.bytes, CUT);
        for Entry { secret, spellings } in entries {
            if secret.reach == Reach::Anywhere {
                for place in long_ends(&view.bytes, &secret.value) {
                    spans.push(view.origin(place));
                }
            }
            for spelling in spellings {
                for place in places(&view.bytes, spelling, &cuts, is_cut) {
                    let span = view.origin(place.clone());
                    let is_chance = place.len() < SHORTEST_WRAPPED.min(span.len())
                        && text[span.clone()].contains(&b'\n');
                    let is_part = secret.reach == Reach::Word
                        && spelling.spills.is_none()
                        && !is_word(text, &span, &views[views.len() - 1]);
                    if !is_chance && !is_part {
                        spans.push(span);
                    }
                }
            }
        }
    }
    spans
}

/// `text` as it is, and then decoded if that differs.
fn views(text: &[u8]) -> Vec<Decoded<'_>> {
    let (plain, decoded) = (Decoded::as_it_is(text), Decoded::new(text));
    if decoded.differs() { vec![plain, decoded] } else { vec![plain] }
}

fn is_word(text: &[u8], span: &Range<usize>, decoded: &Decoded<'_>) -> bool {
    let before = text[decoded.plain_from(span.start)..span.start].last();
    !before.is_some_and(u8::is_ascii_alphanumeric)
        && !text.get(span.end).is_some_and(u8::is_ascii_alphanumeric)
}

/// Where `text` has a spelling, or a part of it beside one of the `cuts`.
fn places(text: &[u8], spelling: &Spelling, cuts: &[usize], is_cut: bool) -> Vec<Range<usize>> {
    let (bytes, mut places) = (&spelling.bytes[..], Vec::new());
    for start in occurrences(text, bytes) {
        let mut place = start..start + bytes.len();
        if let Some((before, after)) = spelling.spills {
            let spilt = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
            place.start -= usize::from(before && text[..start].last().is_some_and(spilt));
            place.end += usize::from(after && text.get(place.end).is_some_and(spilt));
            place.end += run(&text[place.end..], &|byte| byte == b'=').min(2);
        }
        places.push(place);
    }
    for &cut in cuts {
        if let length @ SHORTEST_PART.. = begun(&text[..cut], bytes) {
            places.push(cut - length..cut);
        }
        let start = cut + CUT.len();
        if let length @ 1.. = ended(&text[start..], bytes) {
            places.push(start..start + length);
        }
    }
    if is_cut && let length @ 1.. = ended(text, bytes) {
        places.push(0..length);
    }
    places
}

/// Where `text` has a long start or end of `secret`, as a cut that nothing marks leaves them.
fn long_ends(text: &[u8], secret: &str) -> Vec<Range<usize>> {
    let (bytes, mut places) = (secret.as_bytes(), Vec::new());
    let (whole, [start, end]) = (bytes.len(), spellings::telling_ends(bytes));
    if start < whole {
        for at in occurrences(text, &bytes[..start]) {
            let mut same = start;
            while same < whole && text.get(at + same) == Some(&bytes[same]) {
                same += 1;
            }
            places.push(at..at + floor_boundary(secret, same));
        }
    }
    if end < whole {
        for at in occurrences(text, &bytes[whole - end..]) {
            let (stop, mut same) = (at + end, end);
            while same < whole.min(stop) && text[stop - same - 1] == bytes[whole - same - 1] {
                same += 1;
            }
            places.push(stop - (whole - ceil_boundary(secret, whole - same))..stop);
        }
    }
    places
}

/// How many bytes at the start of `text` are the end of `whole`; 0 if too few to tell.
fn ended(text: &[u8], whole: &[u8]) -> usize {
    let Some(first) = text.get(..SHORTEST_PART) else { return 0 };
    let start = occurrences(whole, first).into_iter().find(|&at| text.starts_with(&whole[at..]));
    start.map_or(0, |start| whole.len() - start)
}

/// How many bytes at the end of `text` are the beginning of `whole`, but not all of it.
fn begun(text: &[u8], whole: &[u8]) -> usize {
    let end = &text[text.len().saturating_sub(whole.len() - 1)..];
    let start = occurrences(end, &whole[..1]).into_iter().find(|&at| whole.starts_with(&end[at..]));
    start.map_or(0, |start| end.len() - start)
}

pub(super) fn mask<'a>(text: &'a [u8], spans: &[Range<usize>]) -> Cow<'a, [u8]> {
    if spans.is_empty() {
        return text.into();
    }
    let (mut hidden, mut done) = (Vec::new(), 0);
    for span in spans {
        hidden.extend_from_slice(&text[done..span.start]);
        hidden.extend_from_slice(HIDDEN.as_bytes());
        done = span.end;
    }
    hidden.extend_from_slice(&text[done..]);
    hidden.into()
}

/// What has become of `text`, as text.
pub(super) fn as_text<'a>(text: &'a str, hidden: Cow<'_, [u8]>) -> Cow<'a, str> {
    match hidden {
        Cow::Borrowed(_) => text.into(),
        Cow::Owned(hidden) => String::from_utf8_lossy(&hidden).into_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn knowing(value: &str) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.learn(&Secret {
            value: value.into(),
            reach: Reach::Anywhere,
            source: Source::Test,
        });
        secrets
    }

    #[test]
    fn no_cut_leaves_more_than_three_bytes_of_a_secret() {
        let secret = "Zq9-ésecret-Xw7";
        let (secrets, text) = (knowing(secret), format!("<{secret}>"));
        for (cut, _) in text.char_indices() {
            let (start, end) = text.split_at(cut);
            let marked = format!("{start}… …{end}");
            let tail = String::from_utf8(secrets.hide_in_end(end.as_bytes(), true).into()).unwrap();
            for hidden in [secrets.hide(&marked).into(), tail] {
                assert!(!hidden.contains("Zq9-") && !hidden.contains("-Xw7"), "{hidden}");
            }
        }
    }

    #[test]
    fn a_long_end_of_a_secret_is_hidden_and_a_common_one_is_not() {
        for (secret, text, hidden) in [
            ("Zq9xT4mPv7Lw2RkB8nHc", "<Zq9xT4mPv7Lw2RkB8n> <Pv7Lw2RkB8nHc>", "<[token]> <[token]>"),
            ("Zq9xT4mPv7Lw2Réé", "Zq9xT4mPv7Lw2Rè", "[token]è"),
            ("correct-horse-battery", "correct-horse-batte", "[token]"),
            ("my-service-account-Zq9xT4mP", "my-service-account-b", "my-service-account-b"),
            ("Zq9xT4mPv7Lw2RkB8nHc", "Zq9x****8nHc", "Zq9x****8nHc"),
        ] {
            assert_eq!(knowing(secret).hide(text), hidden);
        }
    }

    #[test]
    fn a_secret_is_hidden_as_bytes_in_utf_16_and_in_a_querys_parts() {
        let secret = "Zq9xT4mP&v7Lw2R=kB";
        let secrets = knowing(secret);
        assert_eq!(secrets.hide(&format!("{:?}", secret.as_bytes())), "[[token]]");
        assert_eq!(secrets.hide(&format!("{:#?}", secret.as_bytes())), "[\n    [token],\n]");
        assert_eq!(secrets.hide("k: Zq9xT4mP, v7Lw2R: kB"), "k: [token], [token]: kB");
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let wide = Vec::from_iter(secret.encode_utf16().flat_map(order));
            assert_eq!(secrets.hide_in_end(&wide, false).len(), HIDDEN.len() + 1);
        }
    }

    #[test]
    fn a_secret_is_hidden_in_any_mix_of_disguises() {
        let (mut rng, secret) = (StdRng::seed_from_u64(1), "Zq/9+é=\"X&w7");
        let secrets = knowing(secret);
        for _ in 0..500 {
            let mut pieces = Vec::new();
            for c in secret.chars() {
                let bytes =
                    |mark| c.to_string().bytes().map(|it| format!("{mark}{it:02x}")).collect();
                let ways =
                    [c.to_string(), bytes("%"), bytes("%25"), format!("\\u{:04X}", c as u32)];
                pieces.push(ways.choose(&mut rng).unwrap().clone());
            }
            let divider = ["\x1b[1;31m", "\x1b(B\x1b[m", "\r\n", "\n[sh] ", r"\n", r"\u{1b}[0m"];
            pieces.insert(rng.random_range(1..12), (*divider.choose(&mut rng).unwrap()).into());
            let text = format!("<{}>", pieces.concat());
            assert_eq!(secrets.hide(&text), "<[token]>", "{text:?}");
        }
    }

    #[test]
    fn any_text_can_be_searched() {
        let pieces: Vec<_> =
            "token·password·Cookie·--·=·:· ·\"·'·\\·\n·%·25·…·é·\x1b·[·]·u{·://·@·;·a1b2c3·Zq9-Xw7·|·&·Some(·\"\"\"·password: "
                .split('·')
                .collect();
        let (mut rng, secrets) = (StdRng::seed_from_u64(2), knowing("Zq9-Xw7"));
        for _ in 0..3000 {
            let text: String = (0..12).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
            let hidden = secrets.hide(&text);
            assert!(!hidden.contains("Zq9-Xw7") && !hidden.contains('\u{fffd}'), "{text:?}");
            assert!(text.is_char_boundary(text.len() - secrets.begun(&text)), "{text:?}");
        }
    }
}
