//! Which names are a credential's, and which values can be one.

use super::Reach;
use super::decoded::occurrences;
use crate::sort;

/// Each credential's name has one of these, so that libc can look for them.
const STEMS: [&str; 27] = [
    "oken",
    "OKEN",
    "ecret",
    "ECRET",
    "pass",
    "Pass",
    "PASS",
    "pw",
    "Pw",
    "PW",
    "uth",
    "UTH",
    "key",
    "Key",
    "KEY",
    "ookie",
    "OOKIE",
    "redential",
    "REDENTIAL",
    "earer",
    "EARER",
    "jwt",
    "Jwt",
    "JWT",
    "sig=",
    "ignature=",
    "_PAT",
];

// Each list has a space on both sides of each word.
const ENDINGS: [&str; 11] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "authorization",
    "cookie",
    "bearer",
    "requirepass",
    "sshpass",
];
const KINDS_OF_KEY: &str = " api access secret private auth signing encryption master license \
    subscription client app application account admin service shared session ";
const OTHER_KEYS: &str = " idempotency websocket socket cache public pub partition sort primary \
    foreign routing object row host ";
const OTHER_TOKENS: &str = " progress page next prev previous continuation pagination cursor sync \
    resume cancel cancellation idempotency request done result eos bos pad unk stop start end \
    first last max min per ";
const HINTS: &str = " auth masterauth credential credentials jwt pat tokens secrets passwords ";
/// The last word of a name that tells something about a credential.
const ABOUT: &str = " file path dir url uri endpoint name id ids type hash digest sha256 arn ref ";
/// A word of a switch, such as `--no-password`.
const SWITCHES: &str = " no ask use with without show hide print prompt has is skip generate ";
const NOTHING: &str = " true false yes no on off null none nil latest ";
/// What stands in for a credential in examples and defaults, and means something else elsewhere.
const STOCK: &str = " password pass passwd passphrase secret token string value required optional \
    undefined anonymous redacted hidden filtered disabled enabled default changeme example \
    localhost database username postgres postgresql rabbitmq ";
/// A message has one of these, and a passphrase seldom does.
const SENTENCE: &str = " a an the is are was be been has have not no must should can cannot will \
    to of for in on at by with from if or and when too your this that it please password \
    required optional invalid missing failed changed set minimum characters ";
const MASKS: [&str; 6] = ["***", "•••", "...", "####", "xxxx", "XXXX"];
/// How much a program leaves to be seen on either side of a mask.
const LONGEST_UNMASKED: usize = 12;
const EXTENSIONS: &str = " pem key crt txt json toml yaml yml env conf ";

/// What it takes for a value under a name to be a secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Needs {
    Nothing,
    /// The name has other meanings, as `DB_PW` has: the value must be no word.
    NoWord,
    /// It mostly has, as a lone `token` has: nor may the value be a name, such as `l_paren`.
    NoName,
    /// The name only hints at a credential, as `auth` does: the value must look generated.
    Generated,
}

fn has(list: &str, word: &str) -> bool {
    word.len() < 20
        && !word.contains(' ')
        && harness_sys::find(list.as_bytes(), format!(" {word} ").to_lowercase().as_bytes())
            .is_some()
}

/// The places in `text` that may be inside a credential's name, in order.
pub(super) fn stems(text: &[u8]) -> Vec<usize> {
    let mut places = Vec::new();
    for stem in STEMS {
        if stem.len() <= text.len() {
            places.append(&mut occurrences(text, stem.as_bytes()));
        }
    }
    sort::ascending(&mut places);
    places
}

/// `X-Api-Key`, `apiKey` and `API_KEY_2` end in the same two.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_ascii_uppercase() && last.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        last = c;
    }
    let mut words = Vec::new();
    for word in spaced.split(' ') {
        if !word.is_empty() && !has(" value confirmation v ", word) {
            words.push(word.into());
        }
    }
    words
}

/// `None` unless `name`, of a header, a field, a variable or an option, is a credential's.
pub(super) fn needs(name: &str) -> Option<Needs> {
    if name.len() > 64 || name.contains('/') || stems(name.as_bytes()).is_empty() {
        return None;
    }
    let words = words(name);
    let (last, earlier) = words.split_last()?;
    let before = earlier.last().map_or("", String::as_str);
    let ends_so = |word: &String| ENDINGS.iter().any(|ending| word.ends_with(ending));
    let is_variable = !name.contains(char::is_lowercase);
    match last.as_str() {
        _ if has(ABOUT, last) || (!earlier.is_empty() && has(SWITCHES, &words[0])) => None,
        "token" if has(OTHER_TOKENS, before) => None,
        "key" if has(OTHER_KEYS, before) => None,
        // Lexers and language models have tokens too, and compilers have passes.
        "token" | "pass" if earlier.is_empty() && !name.starts_with('-') && !is_variable => {
            Some(Needs::NoName)
        }
        "key" if has(KINDS_OF_KEY, before) => Some(Needs::Nothing),
        "key" if words[0] == "x" => Some(Needs::NoWord),
        "key" if is_variable && !earlier.is_empty() => Some(Needs::Generated),
        "pass" | "pwd" | "pw" => Some(Needs::NoWord),
        "auth" if is_variable || words[0] == "x" => Some(Needs::NoWord),
        _ if ends_so(last) => Some(Needs::Nothing),
        _ if has(HINTS, last) || earlier.iter().any(ends_so) => Some(Needs::Generated),
        "keys" if has(KINDS_OF_KEY, before) => Some(Needs::Generated),
        _ => None,
    }
}

/// The same for a name in a URL's query, where some short ones are usual.
pub(super) fn needs_in_query(name: &str) -> Option<Needs> {
    match name {
        "token" => Some(Needs::Nothing),
        _ if has(" key sig signature x-amz-signature ", name) => Some(Needs::Generated),
        _ => needs(name),
    }
}

impl Needs {
    pub(super) fn is_met_by(self, value: &str) -> bool {
        !is_no_credential(value)
            && match self {
                Self::Nothing => true,
                Self::NoWord => reach(value) == Reach::Anywhere && !is_prose(value),
                Self::NoName => Self::NoWord.is_met_by(value) && !is_name(value),
                Self::Generated => {
                    value.len() >= 16
                        && count(value, u8::is_ascii_digit) > 0
                        && count(value, u8::is_ascii_alphabetic) >= 4
                        && !value.contains(' ')
                }
            }
    }
}

/// Whether it is empty, a switch's setting, a version, masked, or only says where the credential is.
fn is_no_credential(value: &str) -> bool {
    let is_enclosed = ["[]", "<>", "{}", "%%"]
        .iter()
        .any(|pair| value.starts_with(&pair[..1]) && value.ends_with(&pair[1..]));
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|name| name.starts_with(['{', '(']) || name.len() == 1 || is_identifier(name));
    // Base64 may begin with a slash too, but has capitals and no dot.
    let is_path = ["./", "../", "~/", "@/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && (value.contains('.') || !value.contains(char::is_uppercase)))
        || value.rsplit_once('.').is_some_and(|(_, extension)| has(EXTENSIONS, extension))
        || (value.contains("://") && !value.contains(' '));
    is_enclosed
        || is_variable
        || is_path
        || value.contains(super::HIDDEN)
        || has(NOTHING, value)
        || matches!(value, "%s" | "-")
        || is_version(value)
        || is_masked(value)
}

/// As `1.2`, `^9.0.2` and `>=1.0.0-rc.1 <2` are.
fn is_version(value: &str) -> bool {
    let bare = value.trim_start_matches(['^', '~', '<', '>', '=', 'v', ' ']);
    let numbers = bare.split(['-', '+', ' ', ',']).next().unwrap_or_default();
    let is_number = |it: &str| it.parse::<u16>().is_ok() || matches!(it, "x" | "*");
    (numbers.contains('.') || value.starts_with(['^', '~'])) && numbers.split('.').all(is_number)
}

/// Whether a program has hidden it, as in `sk-****v7Lw`. A snapshot must show that it has.
fn is_masked(value: &str) -> bool {
    let hides_most = |mask: &&str| {
        value.contains(mask) && value.split(mask).all(|rest| rest.len() <= LONGEST_UNMASKED)
    };
    value.trim_matches(['*', '•', '.', ' ']).is_empty()
        || value.eq_ignore_ascii_case("xxx")
        || MASKS.iter().any(hides_most)
}

/// Whether it is words that are joined, as in `l_paren`, `LeftParen` and `tests/a.sh`.
fn is_name(value: &str) -> bool {
    let (capitals, small) =
        (count(value, u8::is_ascii_uppercase), count(value, u8::is_ascii_lowercase));
    capitals + small + count(value, |byte| b"_-./: ".contains(byte)) == value.len()
        && capitals.max(small) < value.len()
        && (small == 0 || capitals * 2 <= small)
}

/// Whether the word after an option is that one's value, though it begins with a hyphen.
pub(super) fn is_no_option(word: &[u8]) -> bool {
    word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
        && turns_often(word)
}

/// How many turns show that a value is random.
pub(super) const RANDOM_TURNS: usize = 4;

pub(super) fn turns_often(bytes: &[u8]) -> bool {
    turn(bytes.len(), &|at| bytes[at], RANDOM_TURNS).is_some()
}

/// Where `length` bytes turn for the `nth` time, from 1: a digit follows a letter, a letter a digit,
/// or a capital a small letter.
pub(super) fn turn(length: usize, byte_at: &dyn Fn(usize) -> u8, nth: usize) -> Option<usize> {
    let mut count = 0;
    for at in 1..length {
        let (a, b) = (byte_at(at - 1), byte_at(at));
        let turns = a.is_ascii_digit() != b.is_ascii_digit()
            || (a.is_ascii_lowercase() && b.is_ascii_uppercase());
        count += usize::from(turns && a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
        if count == nth {
            return Some(at);
        }
    }
    None
}

/// How many bytes of `value` are of a kind.
fn count(value: &str, is: fn(&u8) -> bool) -> usize {
    let mut count = 0;
    for byte in value.as_bytes() {
        count += usize::from(is(byte));
    }
    count
}

fn is_identifier(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'.'))
}

/// Whether it reads like a sentence about a credential.
fn is_prose(value: &str) -> bool {
    value.contains(' ')
        && !value.contains(char::is_numeric)
        && !value.contains('\n')
        && !is_passphrase(value)
}

/// Whether several words read like `correct horse battery`, and not like a message.
pub(super) fn is_passphrase(value: &str) -> bool {
    let words = || value.split(' ');
    !value.contains([':', '=', ',', '('])
        && (words().skip(1).any(|word| turns_often(word.as_bytes()))
            || (words().count() >= 3
                && value.starts_with(char::is_lowercase)
                && !words().any(|word| has(SENTENCE, word))))
}

/// Whether help texts and source code have such a value after a credential's name.
pub(super) fn is_stand_in(value: &str) -> bool {
    let is_capitals = !value.contains(char::is_lowercase) && !value.contains(char::is_numeric);
    has(STOCK, value)
        || is_prose(value)
        || is_capitals
        || value.starts_with('#') && value.len() == "#rrggbb".len()
        || value.contains(['(', '[', '{', '<'])
        || value.strip_prefix('&').is_some_and(is_identifier)
        || (is_identifier(value) && (value.contains('.') || needs(value).is_some()))
}

/// Where `value` can be hidden without harm to text that has nothing to do with it.
pub(super) fn reach(value: &str) -> Reach {
    let is_word = value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        || value.bytes().all(|byte| byte.is_ascii_uppercase())
        || value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match value.chars().count() {
        ..6 => Reach::Named,
        _ if !is_word => Reach::Anywhere,
        6..8 => Reach::Named,
        _ if has(STOCK, value) => Reach::Named,
        8..16 => Reach::Word,
        _ => Reach::Anywhere,
    }
}

/// The same for a value that has no name to be hidden under.
pub(super) fn reach_without_name(value: &str) -> Reach {
    let is_rare = value.len() > super::SHORTEST_PART && !has(STOCK, value) && !has(NOTHING, value);
    reach(value).max(if is_rare { Reach::Word } else { Reach::Named })
}

/// Whether it is one word with a long run of mixed letters and digits in it.
pub(super) fn is_random(value: &str) -> bool {
    let is_mixed = |run: &str| run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    !value.contains([' ', ':'])
        && value
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|it| it.len() >= 20 && is_mixed(it))
}

pub(super) fn takes_a_credential_on_stdin(word: &str) -> bool {
    word == "--with-token" || word.strip_suffix("-stdin").and_then(needs).is_some()
}
