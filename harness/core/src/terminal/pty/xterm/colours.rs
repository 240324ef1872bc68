//! The attributes and colours of text, and the palette.

use vte::{Params, ParamsIter};

use super::super::style::{Colour, Style};
use super::Xterm;

/// The colours of the text, the background and the cursor follow those of the palette.
const TEXT: usize = 256;
const BACKGROUND: usize = 257;
const CURSOR: usize = 258;
const FIRST_16: [u32; 16] = [
    0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f,
    0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
];

impl Xterm {
    pub(super) fn set_attributes(&mut self, all: &Params) {
        let (pen, mut all) = (&mut self.state.pen.style, all.iter());
        while let Some(parameter) = all.next() {
            match parameter[0] {
                0 => *pen = Style::PLAIN,
                4 if parameter == [4, 0] => pen.attributes &= !(1 << 4),
                // Fast blinking and a double underline.
                6 => pen.attributes |= 1 << 5,
                21 => pen.attributes |= 1 << 4,
                number @ 1..=9 => pen.attributes |= 1 << number,
                22 => pen.attributes &= !(1 << 1 | 1 << 2),
                number @ 23..=29 => pen.attributes &= !(1 << (number - 20)),
                number @ 30..=37 => pen.text = Colour::Indexed(number as u8 - 30),
                number @ 40..=47 => pen.background = Colour::Indexed(number as u8 - 40),
                number @ 90..=97 => pen.text = Colour::Indexed(number as u8 - 90 + 8),
                number @ 100..=107 => pen.background = Colour::Indexed(number as u8 - 100 + 8),
                38 => pen.text = colour(parameter, &mut all).unwrap_or(pen.text),
                48 => pen.background = colour(parameter, &mut all).unwrap_or(pen.background),
                // The colour of an underline.
                58 => _ = colour(parameter, &mut all),
                39 => pen.text = Colour::Default,
                49 => pen.background = Colour::Default,
                _ => {}
            }
        }
    }

    /// Carries out a command that sets, asks for or resets colours. `end` ends an answer.
    pub(super) fn use_palette(&mut self, command: usize, arguments: &str, end: &str) {
        let mut words = arguments.split(';');
        match command {
            4 => {
                while let (Some(Ok(index)), Some(word)) =
                    (words.next().map(str::parse::<u8>), words.next())
                {
                    self.use_colour(index.into(), word, &format!("4;{index}"), end);
                }
            }
            10..=12 => {
                for (command, word) in (command..=12).zip(words) {
                    self.use_colour(TEXT + command - 10, word, &command.to_string(), end);
                }
            }
            104 if arguments.is_empty() => self.state.palette.retain(|(index, _)| *index >= TEXT),
            104 => words.flat_map(str::parse).for_each(|index| self.reset_colour(index)),
            110..=112 => self.reset_colour(TEXT + command - 110),
            _ => {}
        }
    }

    fn use_colour(&mut self, index: usize, word: &str, label: &str, end: &str) {
        if word != "?" {
            self.reset_colour(index);
            let colour = parse(word);
            if colour != Some(at_first(index)) {
                self.state.palette.push((index, colour));
            }
            return;
        }
        let changed = self.state.palette.iter().find(|it| it.0 == index);
        if let Some([r, g, b]) = changed.map_or(Some(at_first(index)), |it| it.1) {
            self.answers +=
                &format!("\x1b]{label};rgb:{r:02x}{r:02x}/{g:02x}{g:02x}/{b:02x}{b:02x}{end}");
        }
    }

    fn reset_colour(&mut self, index: usize) {
        self.state.palette.retain(|it| it.0 != index);
    }
}

/// Its numbers follow `parameter` after colons, or are the `later` parameters.
fn colour(parameter: &[u16], later: &mut ParamsIter<'_>) -> Option<Colour> {
    let mut numbers = parameter[1..].to_vec();
    if numbers.is_empty() {
        numbers.push(later.next()?[0]);
        for _ in 0..if numbers == [2] { 3 } else { 1 } {
            numbers.push(later.next()?[0]);
        }
    }
    let byte = |number: u16| u8::try_from(number).ok();
    match numbers[..] {
        [5, index, ..] => Some(Colour::Indexed(byte(index)?)),
        [2, r, g, b] | [2, _, r, g, b, ..] => Some(Colour::Rgb(byte(r)?, byte(g)?, byte(b)?)),
        _ => None,
    }
}

/// xterm's palette, with white text on black.
fn at_first(index: usize) -> [u8; 3] {
    let level = |step: usize| if step == 0 { 0 } else { 55 + 40 * step as u8 };
    match index {
        0..16 => {
            let [_, r, g, b] = FIRST_16[index].to_be_bytes();
            [r, g, b]
        }
        16..232 => [level((index - 16) / 36), level((index - 16) / 6 % 6), level((index - 16) % 6)],
        232..TEXT => [8 + 10 * (index - 232) as u8; 3],
        BACKGROUND => [0; 3],
        TEXT | CURSOR.. => [0xff; 3],
    }
}

/// Reads `rgb:ff/80/0` or `#ff8000`, with one to four digits for each part.
fn parse(word: &str) -> Option<[u8; 3]> {
    let part = |digits: &str| {
        let value = u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 4)?;
        Some((if digits.len() == 1 { value * 0x11 } else { value >> (4 * digits.len() - 8) }) as u8)
    };
    if let Some(parts) = word.strip_prefix("rgb:") {
        let (r, rest) = parts.split_once('/')?;
        let (g, b) = rest.split_once('/')?;
        return Some([part(r)?, part(g)?, part(b)?]);
    }
    let digits = word.strip_prefix('#')?;
    let (r, rest) = digits.split_at_checked(digits.len() / 3)?;
    let (g, b) = rest.split_at_checked(r.len())?;
    Some([part(r)?, part(g)?, part(b)?])
}
