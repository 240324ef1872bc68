//! Why a script cannot run, where the system would name another cause.

use std::path::Path;

use harness_base::files;

/// A byte order mark and `#`, in UTF-8 and in both kinds of UTF-16.
const MARKED: [&[u8]; 3] = [b"\xef\xbb\xbf#!", b"\xff\xfe#\0", b"\xfe\xff\0#"];

/// What is wrong with the first line of the regular file at `path`, if it is meant to be a script.
pub(crate) fn flaw(path: &Path) -> Option<String> {
    let start = files::read_part(path, 0, 256).ok()?;
    let path = path.display();
    if MARKED.iter().any(|mark| start.starts_with(mark)) {
        return Some(format!(
            "{path} has a byte order mark (BOM) before its `#!`; save it as UTF-8 without one"
        ));
    }
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let line = str::from_utf8(line.strip_suffix(b"\r")?).ok()?;
    // Perl and Python, for example, put up with a carriage return among their options.
    let is_fatal = match Vec::from_iter(line.split_whitespace())[..] {
        [interpreter, ..] if interpreter.ends_with("sh") => true,
        [_] => !line.ends_with([' ', '\t']),
        [interpreter, word] => interpreter.ends_with("/env") && !word.starts_with('-'),
        _ => false,
    };
    is_fatal.then(|| {
        format!("{path} has CRLF line endings, so a carriage return ends its `#!` line; use LF")
    })
}
