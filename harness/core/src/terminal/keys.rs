//! The keys that a test can press, by tmux's names for them, and what a terminal sends for each.

use harness_base::{Error, Result, secret, text};

use crate::process::command::tty::password;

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
/// Keys that stand for a character.
const PLAIN: [(&str, u8); 5] =
    [("Enter", b'\r'), ("Escape", ESCAPE), ("Tab", b'\t'), ("Space", b' '), ("BSpace", DELETE)];
const ESCAPE: u8 = 0x1b;
const DELETE: u8 = 0x7f;
/// The symbols that take Shift on a US keyboard.
const SHIFTED: &[u8] = b"~!@#$%^&*()_+{}|:\"<>?";

const SHIFT: u8 = 1;
const META: u8 = 2;
const CONTROL: u8 = 4;

/// What a program has asked of the keyboard.
#[derive(Clone, Copy, Default)]
pub struct KeyModes {
    pub(super) application_cursor: bool,
    pub(super) application_keypad: bool,
    /// The level of xterm's `modifyOtherKeys`, from 0 to 2.
    pub(super) modify_others: u16,
    pub(super) backspace_is_ctrl_h: bool,
    pub(super) enter_adds_line_feed: bool,
}

pub struct Key {
    name: String,
    base: Base,
    modifiers: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Special { number: u8, last: char },
    Keypad(u8),
    Character(u8),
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
    let (mut keys, mut spelled) = (Vec::new(), String::new());
    for name in names {
        let key = Key::parse(name).ok_or_else(|| no_such_key(name))?;
        spelled += &key.sequence(KeyModes::default()).unwrap_or_default();
        keys.push(key);
    }
    check_length(keys.len())?;
    let mut step = format!("keys {}", text::excerpt(&names.join(" "), 200));
    if secret::hide(&spelled) != spelled {
        password::hide(&mut step);
    }
    Ok((keys, step))
}

pub fn check_length(length: usize) -> Result<(), Error> {
    if length > MAX_INPUT { Err(Error::refused("one call can type at most 1 MiB")) } else { Ok(()) }
}

fn no_such_key(name: &str) -> Error {
    let mut names = Vec::new();
    for (name, _) in PLAIN {
        names.push(name);
    }
    names.push("BTab");
    for (name, _, _) in SPECIAL {
        names.push(name);
    }
    let others =
        "\nKP0 to KP9 KP+ KP- KP* KP/ KP. KPEnter\nor one ASCII character; as in C-c, M-x, S-Up";
    Error::refused(format!("{name:?} is not a key that a terminal can send"))
        .note("keys", names.join(" ") + others)
        .note("help", "to type text, use `send_text`")
}

impl Key {
    fn parse(name: &str) -> Option<Self> {
        let (mut rest, mut modifiers) = (name, 0);
        while let Some((modifier @ ("C" | "M" | "S"), after)) = rest.split_once('-') {
            let bit = match modifier {
                "S" => SHIFT,
                "M" => META,
                _ => CONTROL,
            };
            (modifiers & bit == 0).then_some(())?;
            (rest, modifiers) = (after, modifiers | bit);
        }
        let base = match rest.as_bytes() {
            b"BTab" => {
                modifiers |= SHIFT;
                Base::Character(b'\t')
            }
            b"KPEnter" if modifiers == 0 => Base::Keypad(b'\r'),
            [b'K', b'P', key @ (b'*' | b'+' | b'-'..=b'9')] if modifiers == 0 => Base::Keypad(*key),
            [letter]
                if letter.is_ascii_alphabetic() && modifiers > SHIFT && modifiers & SHIFT != 0 =>
            {
                modifiers &= !SHIFT;
                Base::Character(letter.to_ascii_uppercase())
            }
            // What Shift makes of a character is written as that character.
            [only] if only.is_ascii_graphic() && modifiers & SHIFT == 0 => Base::Character(*only),
            _ => match SPECIAL.iter().find(|key| key.0 == rest) {
                Some(&(_, number, last)) => Base::Special { number, last },
                None => Base::Character(PLAIN.iter().find(|key| key.0 == rest)?.1),
            },
        };
        Some(Self { name: name.into(), base, modifiers })
    }

    /// What xterm sends. It is an error if the program could not tell that from the key without its modifiers.
    pub fn sequence(&self, modes: KeyModes) -> Result<String, Error> {
        Ok(match (self.base, self.modifiers) {
            (Base::Special { number, last: '~' }, 0) => format!("\x1b[{number}~"),
            (Base::Special { last, .. }, 0) if modes.application_cursor || last >= 'P' => {
                format!("\x1bO{last}")
            }
            (Base::Special { last, .. }, 0) => format!("\x1b[{last}"),
            (Base::Special { number, last }, bits) => format!("\x1b[{number};{}{last}", bits + 1),
            (Base::Keypad(key), _) if modes.application_keypad => {
                format!("\x1bO{}", char::from(key + 0x40))
            }
            (Base::Character(b'\t'), SHIFT) => "\x1b[Z".into(),
            (Base::Keypad(key) | Base::Character(key), _) => self.as_character(key, modes)?,
        })
    }

    fn as_character(&self, key: u8, modes: KeyModes) -> Result<String, Error> {
        let is_shifted = key.is_ascii_uppercase() || SHIFTED.contains(&key);
        let is_modified = self.modifiers != 0 && (key, self.modifiers) != (DELETE, CONTROL);
        let code = self.code(key).filter(|_| modes.modify_others < 2 || !is_modified);
        let Some(mut code) = code else {
            if modes.modify_others > 0 {
                return Ok(format!(
                    "\x1b[27;{};{key}~",
                    (self.modifiers | u8::from(is_shifted)) + 1
                ));
            }
            let why = "a terminal has a code for it only while the program has turned on\n\
                xterm's `modifyOtherKeys`, which tmux sessions lack";
            let refusal = format!("{:?} is not a key that this terminal can send", self.name);
            return Err(Error::refused(refusal).note("why", why));
        };
        if key == DELETE && modes.backspace_is_ctrl_h {
            code = if code == DELETE { 0x08 } else { DELETE };
        }
        let prefix = if self.modifiers & META == 0 { "" } else { "\x1b" };
        let suffix = if key == b'\r' && modes.enter_adds_line_feed { "\n" } else { "" };
        Ok(format!("{prefix}{}{suffix}", char::from(code)))
    }

    /// The one byte that stands for `key` with Ctrl and Shift as they are, if there is one.
    fn code(&self, key: u8) -> Option<u8> {
        Some(match (self.modifiers & !META, key) {
            (0, _) => key,
            (CONTROL, b' ' | b'@'..=b'~') => key & 0x1f,
            (CONTROL, b'2') => 0,
            (CONTROL, b'3'..=b'7') => key - b'3' + ESCAPE,
            (CONTROL, b'8' | b'?') => DELETE,
            (CONTROL, b'/') => 0x1f,
            (CONTROL, DELETE) => 0x08,
            _ => return None,
        })
    }

    /// The name under which every version of tmux sends it.
    pub fn tmux_name(&self) -> String {
        let code = match self.base {
            Base::Character(b'\t') if self.modifiers == SHIFT => return "BTab".into(),
            Base::Character(key) => self.code(key).unwrap_or(key),
            _ => return self.name.clone(),
        };
        let name = match (PLAIN.iter().find(|key| key.1 == code), code) {
            (Some((name, _)), _) => name.to_string(),
            (None, 0) => "C-Space".into(),
            (None, ..b' ') => format!("C-{}", char::from(code + 0x40).to_ascii_lowercase()),
            (None, _) => char::from(code).into(),
        };
        if self.modifiers & META == 0 { name } else { format!("M-{name}") }
    }
}
