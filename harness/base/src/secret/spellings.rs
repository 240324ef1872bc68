//! The ways to write a secret that [`Decoded`] does not undo.

use super::decoded::Decoded;
use super::names::{RANDOM_TURNS, turn, turns_often};

/// A shorter line of a secret, such as a lone brace, could be anything.
const SHORTEST_LINE: usize = 8;
/// Fewer characters of base64 turn up by chance.
const SHORTEST_BASE64: usize = 6;
/// Fewer bytes of a secret's start or end may belong to something else: of a random one, and of any.
const SHORTEST_ENDS: (usize, usize) = (12, 16);
const MAX_SPACES: usize = 8;
const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#[derive(PartialEq)]
pub(super) struct Spelling {
    pub(super) bytes: Vec<u8>,
    /// In base64, the character on either side may have some of its bits too.
    pub(super) spills: Option<(bool, bool)>,
}

/// `secret` as it is, as a form and a shell write it, in parts, as bytes, in UTF-16 and in base64.
pub(super) fn of(secret: &str) -> Vec<Spelling> {
    let mut plain = vec![
        secret.to_owned(),
        secret.replace(' ', "+"),
        secret.replace('+', " "),
        secret.replace('\'', r"'\''"),
    ];
    // A query in which it is not encoded takes it apart.
    for line in secret.split(['\n', '&']) {
        if line.trim().len() >= SHORTEST_LINE {
            plain.push(line.trim().into());
        }
    }
    for field in secret.split(['&', '=']) {
        if secret.contains('&') && turns_often(field.as_bytes()) {
            plain.push(field.into());
        }
    }
    let mut all = Vec::new();
    let mut add = |bytes: &[u8], spills| {
        let spelling = Spelling { bytes: bytes.into(), spills };
        if !bytes.trim_ascii().is_empty() && !all.contains(&spelling) {
            all.push(spelling);
        }
    };
    // A terminal drops the space at which it wraps a line.
    for (at, _) in secret.match_indices(' ').take(MAX_SPACES) {
        plain.push([&secret[..at], "\n", &secret[at + 1..]].concat());
    }
    for text in &plain {
        add(text.as_bytes(), None);
        let decoded = Decoded::new(text.as_bytes()).bytes;
        if decoded.len() >= text.len().min(super::SHORTEST_PART) {
            add(&decoded, None);
        }
    }
    if secret.len() >= super::SHORTEST_PART {
        let numbers = format!("{:?}", secret.as_bytes());
        let numbers = &numbers[1..numbers.len() - 1];
        add(numbers.as_bytes(), None);
        add(numbers.replace(' ', "").as_bytes(), None);
        let mut wide = Vec::new();
        for unit in secret.encode_utf16() {
            wide.extend_from_slice(&unit.to_le_bytes());
        }
        // Without its last zero, Latin text is the same in either byte order.
        add(wide.strip_suffix(&[0]).unwrap_or(&wide), None);
    }
    for bytes in [secret.as_bytes(), &Decoded::new(secret.as_bytes()).bytes] {
        for skipped in [0, 2, 4] {
            let standard = base64(bytes, skipped);
            let spills = Some((skipped > 0, standard.len() * 6 + skipped < bytes.len() * 8));
            if standard.len() >= SHORTEST_BASE64 {
                add(standard.as_bytes(), spills);
                add(standard.replace('+', "-").replace('/', "_").as_bytes(), spills);
            }
        }
    }
    all
}

/// How much of the start of `secret`, and how much of its end, can be nothing else.
pub(super) fn telling_ends(secret: &[u8]) -> [usize; 2] {
    let most = (secret.len() * 3 / 4).max(SHORTEST_ENDS.1);
    let telling = |byte_at: &dyn Fn(usize) -> u8| {
        turn(secret.len(), byte_at, RANDOM_TURNS + 1).unwrap_or(most).clamp(SHORTEST_ENDS.0, most)
    };
    let last = secret.len().saturating_sub(1);
    [telling(&|at| secret[at]), telling(&|at| secret[last - at])]
}

/// The characters that `bytes` alone decide, when their first bits have gone into an earlier one.
fn base64(bytes: &[u8], skipped: usize) -> String {
    let (mut letters, mut bit) = (String::new(), skipped);
    while bit + 6 <= bytes.len() * 8 {
        let pair = [bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)];
        letters.push(ALPHABET[usize::from(u16::from_be_bytes(pair) >> (10 - bit % 8) & 63)].into());
        bit += 6;
    }
    letters
}

/// The password, if `encoded` is `user:password` in base64.
pub(super) fn basic_password(encoded: &str) -> Option<String> {
    let (mut bytes, mut bits, mut count) = (Vec::new(), 0_u32, 0);
    for letter in encoded.trim_end_matches('=').bytes() {
        bits = bits << 6 | harness_sys::find(ALPHABET, &[letter])? as u32;
        count += 6;
        if count >= 8 {
            count -= 8;
            bytes.push((bits >> count) as u8);
        }
    }
    let pair = String::from_utf8(bytes).ok().filter(|pair| !pair.contains(char::is_control))?;
    Some(pair.split_once(':')?.1.into())
}
