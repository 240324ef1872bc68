//! Cuts a byte stream into frames, in bounded memory, however the reads fall.

/// The most that a header block may hold, with its blank line.
const MAX_HEADERS: usize = 8 << 10;

/// How a [`Worker`](super::Worker) and its host mark the end of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// One frame a line, as in MCP. The host may end a line with `\r\n`.
    #[default]
    Newline,
    /// A `Content-Length` header and a blank line before each frame, as in LSP.
    ContentLength,
}

impl Framing {
    pub(super) fn frame(self, body: &[u8]) -> Vec<u8> {
        let mut framed = Vec::with_capacity(body.len() + 32);
        self.encode(body, &mut framed);
        framed
    }

    /// Appends `body`, as one frame.
    fn encode(self, body: &[u8], out: &mut Vec<u8>) {
        if self == Self::ContentLength {
            out.extend(format!("Content-Length: {}\r\n\r\n", body.len()).bytes());
        }
        out.extend_from_slice(body);
        if self == Self::Newline {
            out.push(b'\n');
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decoded {
    Frame(Vec<u8>),
    /// A frame past the limit. It is skipped as it arrives, and never stored.
    TooLarge,
    /// The place of the next frame is lost, for this reason. Nothing follows.
    Broken(String),
}

enum DecoderState {
    /// In a line, or in a header block.
    Start,
    /// So many bytes of a body are still to come.
    Body(usize),
    SkipLine,
    SkipBody(usize),
    Broken,
}

pub(super) struct Decoder {
    framing: Framing,
    limit: usize,
    state: DecoderState,
    held: Vec<u8>,
}

impl Decoder {
    pub(super) fn new(framing: Framing, limit: usize) -> Self {
        Self { framing, limit, state: DecoderState::Start, held: Vec::new() }
    }

    /// Takes bytes from the front of `input` until they complete something, or run out.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Option<Decoded> {
        while !input.is_empty() {
            let decoded = match self.state {
                DecoderState::Start if self.framing == Framing::Newline => self.line(input),
                DecoderState::Start => self.header(input),
                DecoderState::Body(left) => {
                    let part = take(input, left);
                    self.held.extend_from_slice(part);
                    self.expect_body(left - part.len())
                }
                DecoderState::SkipLine => {
                    if take_line(input).ends_with(b"\n") {
                        self.state = DecoderState::Start;
                    }
                    None
                }
                DecoderState::SkipBody(left) => {
                    let left = left - take(input, left).len();
                    self.state =
                        if left == 0 { DecoderState::Start } else { DecoderState::SkipBody(left) };
                    None
                }
                DecoderState::Broken => return None,
            };
            if decoded.is_some() {
                return decoded;
            }
        }
        None
    }

    /// What the end of the stream completes: a last line needs no line end.
    pub(super) fn end(&mut self) -> Option<Decoded> {
        match self.state {
            DecoderState::Start if self.held.is_empty() => None,
            DecoderState::Start if self.framing == Framing::Newline => self.line(&mut &b"\n"[..]),
            DecoderState::Start => self.broken("the input ended inside the headers".into()),
            DecoderState::Body(left) => {
                let short = harness_base::text::count(left, "byte");
                self.broken(format!("the input ended {short} short of the Content-Length"))
            }
            DecoderState::SkipLine | DecoderState::SkipBody(_) | DecoderState::Broken => None,
        }
    }

    fn line(&mut self, input: &mut &[u8]) -> Option<Decoded> {
        let part = take_line(input);
        let whole = part.ends_with(b"\n");
        self.held.extend_from_slice(&part[..part.len() - usize::from(whole)]);
        let size = self.held.len() - usize::from(self.held.ends_with(b"\r"));
        if size > self.limit {
            self.held = Vec::new();
            self.state = if whole { DecoderState::Start } else { DecoderState::SkipLine };
            return Some(Decoded::TooLarge);
        }
        whole.then(|| {
            self.held.truncate(size);
            Decoded::Frame(std::mem::take(&mut self.held))
        })
    }

    fn header(&mut self, input: &mut &[u8]) -> Option<Decoded> {
        let byte = take(input, 1)[0];
        self.held.push(byte);
        // A host that sends bare lines would otherwise wait for ever for its answer.
        if !self.held[0].is_ascii_alphabetic() {
            let first = self.held[0].escape_ascii().to_string();
            return self.broken(format!("a frame begins with `{first}`, not with a header"));
        }
        if self.held.len() > MAX_HEADERS {
            return self.broken(format!("the headers are longer than {MAX_HEADERS} bytes"));
        }
        if byte == b'\n' && !self.held.ends_with(b"\r\n") {
            return self.broken("a header ends with \\n, not with \\r\\n".into());
        }
        if !self.held.ends_with(b"\r\n\r\n") {
            return None;
        }
        match content_length(&String::from_utf8_lossy(&std::mem::take(&mut self.held))) {
            Err(why) => self.broken(why),
            Ok(length) if length > self.limit => {
                self.state = DecoderState::SkipBody(length);
                Some(Decoded::TooLarge)
            }
            Ok(length) => self.expect_body(length),
        }
    }

    fn expect_body(&mut self, left: usize) -> Option<Decoded> {
        self.state = if left == 0 { DecoderState::Start } else { DecoderState::Body(left) };
        (left == 0).then(|| Decoded::Frame(std::mem::take(&mut self.held)))
    }

    fn broken(&mut self, why: String) -> Option<Decoded> {
        self.state = DecoderState::Broken;
        Some(Decoded::Broken(why))
    }
}

fn take<'a>(input: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (part, rest) = input.split_at(most.min(input.len()));
    *input = rest;
    part
}

/// Up to and with the next `\n`, or everything.
fn take_line<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    // The standard library's search is optimised even when this crate is not.
    let length = std::io::BufRead::skip_until(&mut &**input, b'\n');
    take(input, length.unwrap_or(usize::MAX))
}

fn content_length(headers: &str) -> Result<usize, String> {
    let mut length = None;
    for line in headers.lines().filter(|line| !line.is_empty()) {
        let shown = || harness_base::text::excerpt(line, 80);
        let (name, value) =
            line.split_once(':').ok_or_else(|| format!("`{}` is not a header", shown()))?;
        if name.eq_ignore_ascii_case("content-length") {
            let digits = Some(value.trim()).filter(|digits| !digits.starts_with('+'));
            let stated = digits.and_then(|digits| digits.parse().ok());
            let stated = stated.ok_or_else(|| format!("`{}` states no length", shown()))?;
            if length.replace(stated).is_some_and(|earlier| earlier != stated) {
                return Err("two Content-Length headers disagree".into());
            }
        }
    }
    length.ok_or_else(|| "the headers have no Content-Length".into())
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const BOTH: [Framing; 2] = [Framing::Newline, Framing::ContentLength];
    const LIMIT: usize = 40;

    /// Decodes `stream` in reads of at most `most` bytes, and checks the bound on memory.
    fn decode(framing: Framing, mut stream: &[u8], most: usize, rng: &mut StdRng) -> Vec<Decoded> {
        let (mut decoder, mut all) = (Decoder::new(framing, LIMIT), Vec::new());
        let bound = if framing == Framing::Newline { LIMIT + 1 } else { MAX_HEADERS + 1 };
        while !stream.is_empty() {
            let mut read = take(&mut stream, rng.random_range(1..=most));
            all.extend(std::iter::from_fn(|| decoder.next(&mut read)));
            assert!(decoder.held.len() <= bound);
        }
        all.extend(decoder.end());
        all
    }

    #[test]
    fn frames_survive_any_split_and_only_those_past_the_limit_are_skipped() {
        for (seed, framing) in (0..300).flat_map(|seed| BOTH.map(|framing| (seed, framing))) {
            let mut rng = StdRng::seed_from_u64(seed);
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..rng.random_range(0..12) {
                let size = [0, 1, 7, LIMIT - 1, LIMIT, LIMIT + 1, 200][rng.random_range(0..7)];
                let mut body: Vec<u8> = (0..size).map(|_| rng.random()).collect();
                if framing == Framing::Newline {
                    body.iter_mut().filter(|byte| b"\r\n".contains(byte)).for_each(|b| *b = b' ');
                }
                framing.encode(&body, &mut stream);
                if framing == Framing::Newline && rng.random() {
                    stream.insert(stream.len() - 1, b'\r');
                }
                expected.push(if size > LIMIT { Decoded::TooLarge } else { Decoded::Frame(body) });
            }
            for most in [1, 5, 1000] {
                assert_eq!(decode(framing, &stream, most, &mut rng), expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_damaged_stream_decodes_the_same_however_it_is_split() {
        let pieces =
            ["Content-Length: ", "3", "41", "\r\n", "\r\n\r\n", "\n", "\r", "{}", "é", ":"];
        for (seed, framing) in (0..1000).flat_map(|seed| BOTH.map(|framing| (seed, framing))) {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut stream = Vec::new();
            (0..4).for_each(|size| framing.encode(&vec![b'x'; size * 13], &mut stream));
            for _ in 0..rng.random_range(1..4) {
                let at = rng.random_range(0..stream.len());
                stream.splice(at..=at, pieces[rng.random_range(0..pieces.len())].bytes());
            }
            let bytewise = decode(framing, &stream, 1, &mut rng);
            assert_eq!(decode(framing, &stream, 500, &mut rng), bytewise, "seed {seed}");
        }
    }

    #[test]
    fn bad_headers_are_named() {
        let endless = "a".repeat(MAX_HEADERS + 1);
        for (stream, why) in [
            ("{}\n", "not with a header"),
            ("Content-Length: 2\n\n{}", "not with \\r\\n"),
            ("Content-Type: x\r\n\r\n", "no Content-Length"),
            ("hello\r\n\r\n", "not a header"),
            ("Content-Length: -1\r\n\r\n", "states no length"),
            ("Content-Length: 99999999999999999999999\r\n\r\n", "states no length"),
            ("Content-Length: 1\r\ncontent-length: 2\r\n\r\n", "disagree"),
            ("Content-Length: 3\r\n\r\n{}", "1 byte short"),
            ("Content-Le", "inside the headers"),
            (&endless, "longer than"),
        ] {
            let rng = &mut StdRng::seed_from_u64(0);
            let decoded = decode(Framing::ContentLength, stream.as_bytes(), 9, rng);
            assert!(
                matches!(&decoded[..], [Decoded::Broken(it)] if it.contains(why)),
                "{decoded:?}"
            );
        }
    }
}
