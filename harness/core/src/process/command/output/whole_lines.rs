//! A stream as whole lines, however its reads fall.

use harness_sys as sys;

const LONGEST_LINE: usize = 1 << 20;
const OVERLAP: usize = 64 << 10;

/// Holds back the unfinished last line of a stream.
#[derive(Debug, Default)]
pub(crate) struct WholeLines(Vec<u8>);

impl WholeLines {
    /// The lines that `bytes` finish. At the stream's end, or past a limit, a line is finished as it is.
    pub(crate) fn after(&mut self, bytes: &[u8], is_last: bool) -> Vec<u8> {
        let whole = sys::find(bytes, b"\n").map(|_| self.0.len() + line_start(bytes));
        self.0.extend_from_slice(bytes);
        if is_last || (whole.is_none() && self.0.len() > LONGEST_LINE) {
            let mut lines = std::mem::take(&mut self.0);
            // The next part begins with this one's end, so that no text is lost in the cut.
            self.0.extend_from_slice(if is_last { &[] } else { &lines[lines.len() - OVERLAP..] });
            lines.extend(lines.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
            return lines;
        }
        let rest = self.0.split_off(whole.unwrap_or(0));
        std::mem::replace(&mut self.0, rest)
    }
}

/// Where the last line of `bytes` begins.
pub(crate) fn line_start(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |feed| feed + 1)
}
