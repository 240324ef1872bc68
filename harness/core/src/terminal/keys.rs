//! The keys that a test can press, by tmux's names for them, and what a terminal sends for each.

use harness_base::{Error, Result, text};

/// The most bytes or keys that one call types.
pub(super) const MAX_INPUT: usize = 1 << 20;

/// Keys that can have any modifiers, each with the number and the last character of its sequence.
const SPECIAL: [(&str, u8, char); 22] = [
    ("Up", 1, 'A'),
    ("Down", 1, 'B'),
    ("Left", 1, 'D'),
    ("Right", 1, 'C'),
    ("Home", 1, 'H'),
    ("End", 1, 'F'),
    ("PageUp", 5, '~'),
    ("PageDown", 6, '~'),
    ("Insert", 2, '~'),
    ("Delete", 3, '~'),
    ("F1", 1, 'P'),
    ("F2", 1, 'Q'),
    ("F3", 1, 'R'),
    ("F4", 1, 'S'),
    ("F5", 15, '~'),
    ("F6", 17, '~'),
    ("F7", 18, '~'),
    ("F8", 19, '~'),
    ("F9", 20, '~'),
    ("F10", 21, '~'),
    ("F11", 23, '~'),
    ("F12", 24, '~'),
];
/// Keys that stand for a character, so that a terminal cannot tell them with `C-` or `S-`.
const PLAIN: [(&str, u8); 5] =
    [("Enter", b'\r'), ("Escape", 0x1b), ("Tab", b'\t'), ("Space", b' '), ("BSpace", 0x7f)];

#[cfg_attr(not(feature = "terminal"), allow(dead_code))]
pub struct Key {
    pub name: String,
    /// What xterm sends, and what it sends once a program has asked for application cursor keys.
    pub sequences: [String; 2],
}

/// The keys with these names, and the step that they are in the evidence.
pub fn parse_all(names: impl IntoIterator<Item: AsRef<str>>) -> Result<(Vec<Key>, String), Error> {
    let mut all = Vec::new();
    for name in names {
        all.push(name.as_ref().to_owned());
        if all.len() > MAX_INPUT {
            break;
        }
    }
    parse_names(&all)
}

fn parse_names(names: &[String]) -> Result<(Vec<Key>, String), Error> {
    let mut keys = Vec::new();
    for name in names {
        keys.push(parse(name)?);
    }
    check_length(keys.len())?;
    let step = format!("keys {}", text::excerpt(&names.join(" "), 200));
    Ok((keys, step))
}

pub fn check_length(length: usize) -> Result<(), Error> {
    if length > MAX_INPUT { Err(Error::refused("one call can type at most 1 MiB")) } else { Ok(()) }
}

fn parse(name: &str) -> Result<Key, Error> {
    let refusal = || {
        let mut names = Vec::new();
        for (name, _) in PLAIN {
            names.push(name);
        }
        names.push("BTab");
        for (name, _, _) in SPECIAL {
            names.push(name);
        }
        Error::refused(format!("{name:?} is not a key that a terminal can send"))
            .note("keys", names.join(" ") + "\nor one ASCII character; as in C-c, M-x, S-Up")
            .note("help", "to type text, use `send_text`")
    };
    Ok(Key { name: name.into(), sequences: sequences(name).ok_or_else(refusal)? })
}

fn sequences(name: &str) -> Option<[String; 2]> {
    const SHIFT: u8 = 1;
    const META: u8 = 2;
    const CONTROL: u8 = 4;
    let (mut base, mut modifiers) = (name, 0);
    while let Some((modifier @ ("C" | "M" | "S"), rest)) = base.split_once('-') {
        let bit = match modifier {
            "S" => SHIFT,
            "M" => META,
            _ => CONTROL,
        };
        (modifiers & bit == 0).then_some(())?;
        (base, modifiers) = (rest, modifiers | bit);
    }
    let both = |sequence: String| Some([sequence.clone(), sequence]);
    if let Some(&(_, number, last)) = SPECIAL.iter().find(|key| key.0 == base) {
        return match (modifiers, last) {
            (0, '~') => both(format!("\x1b[{number}~")),
            (0, 'P'..='S') => both(format!("\x1bO{last}")),
            (0, _) => Some([format!("\x1b[{last}"), format!("\x1bO{last}")]),
            _ => both(format!("\x1b[{number};{}{last}", modifiers + 1)),
        };
    }
    let character = match base.as_bytes() {
        _ if name == "BTab" => return both("\x1b[Z".into()),
        [only] if only.is_ascii_graphic() => *only,
        _ => PLAIN.iter().find(|key| key.0 == base)?.1,
    };
    let character = match (modifiers & !META, character) {
        (0, _) => character,
        (CONTROL, b'a'..=b'z' | b' ' | b'\\' | b']' | b'^' | b'_') => character & 0x1f,
        _ => return None,
    };
    both(format!("{}{}", if modifiers & META == 0 { "" } else { "\x1b" }, char::from(character)))
}
