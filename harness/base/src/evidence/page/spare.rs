//! A spare copy of each log's end, from which the warden writes the logs if the body dies.
//!
//! It is one nameless file of blocks, and a stream fills two of those in turn. A block has frames: a
//! [`LogTimes`] that says whose it is, then one for each read, then an empty one.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use harness_sys::{self as sys, Message};

use super::LogTimes;
use crate::{Tail, files, secret, sort};

const BLOCK: usize = 64 << 10;
/// The most bytes that one frame gets. That leaves room for a block's first frame.
const PIECE: usize = 60 << 10;
const MAX_BLOCKS: usize = 4096;
const END: [u8; 4] = [0; 4];

pub struct SpareLogs {
    file: File,
    blocks: usize,
    free: Vec<usize>,
}

/// One stream's share of the file.
#[derive(Debug, Default)]
pub struct SpareLog {
    /// The one that is being filled comes last.
    blocks: Vec<usize>,
    /// How much of that one is full.
    used: usize,
    /// How far into the stream it has got.
    pub done: u64,
}

impl SpareLogs {
    pub fn new(file: File) -> Self {
        Self { file, blocks: 0, free: Vec::new() }
    }

    /// Adds what the `stream` has had since the last call, `at` seconds into the test. A write that
    /// fails only loses the copy.
    pub fn add(&mut self, log: &mut SpareLog, stream: &Tail, at: f64, name: &dyn Fn() -> LogTimes) {
        let oldest = stream.total().saturating_sub(2 * PIECE as u64);
        let (mut offset, mut fresh) = stream.since(log.done.max(oldest));
        while !fresh.is_empty() {
            let (piece, rest) = fresh.split_at(fresh.len().min(PIECE));
            let (mut bytes, length) = (Vec::new(), size_of::<f64>() + piece.len());
            let is_full = log.used + length + 2 * END.len() > BLOCK;
            if log.blocks.is_empty() || is_full || offset > log.done {
                let Some(block) = self.next_block(log) else { return };
                log.blocks.push(block);
                log.used = 0;
                bytes = sys::frame(&LogTimes { skipped: offset, ..name() }).unwrap_or_default();
            }
            (length as u32).put(&mut bytes);
            at.put(&mut bytes);
            bytes.extend_from_slice(piece);
            bytes.extend_from_slice(&END);
            let place = log.blocks[log.blocks.len() - 1] * BLOCK + log.used;
            if log.used + bytes.len() <= BLOCK {
                let _ = self.file.write_all_at(&bytes, place as u64);
            }
            log.used += bytes.len() - END.len();
            offset += piece.len() as u64;
            (log.done, fresh) = (offset, rest);
        }
    }

    fn next_block(&mut self, log: &mut SpareLog) -> Option<usize> {
        if log.blocks.len() == 2 {
            return Some(log.blocks.remove(0));
        } else if self.free.is_empty() && self.blocks < MAX_BLOCKS {
            self.free.push(self.blocks);
            self.blocks += 1;
        }
        self.free.pop()
    }

    /// Forgets a stream.
    pub fn remove(&mut self, log: &mut SpareLog) {
        while let Some(block) = log.blocks.pop() {
            let _ = self.file.write_all_at(&END, (block * BLOCK) as u64);
            self.free.push(block);
        }
    }
}

/// Writes the logs that `file` has into `folder`, and returns their times.
pub fn restore(file: &File, folder: &Path) -> Vec<LogTimes> {
    let (mut blocks, mut buffer, mut logs) = (Vec::new(), vec![0; BLOCK], Vec::new());
    for number in 0..MAX_BLOCKS {
        let Ok(size @ 1..) = file.read_at(&mut buffer, (number * BLOCK) as u64) else { break };
        if let Some(block) = read_block(&buffer[..size]) {
            blocks.push(block);
        }
    }
    sort::by(&mut blocks, &|(a, _), (b, _)| a.file.cmp(&b.file).then(a.skipped.cmp(&b.skipped)));
    while let Some((mut log, mut bytes)) = blocks.pop() {
        if blocks.last().is_some_and(|(earlier, _)| earlier.file == log.file)
            && let Some((mut earlier, mut start)) = blocks.pop()
            && earlier.skipped + start.len() as u64 == log.skipped
        {
            earlier.reads.append(&mut log.reads);
            start.append(&mut bytes);
            (log, bytes) = (earlier, start);
        }
        let mut later_feeds = 0;
        for index in (0..log.reads.len()).rev() {
            later_feeds += log.reads[index].0;
            log.reads[index].0 = later_feeds;
        }
        log.file = files::file_name(&secret::hide(&log.file));
        let hidden = secret::hide_in_end(&bytes, log.skipped > 0);
        let _ = files::write_private(&folder.join(&log.file), &hidden);
        logs.push(log);
    }
    logs
}

/// Each of its `reads` counts only its own line feeds.
fn read_block(mut block: &[u8]) -> Option<(LogTimes, Vec<u8>)> {
    let (mut log, mut bytes) = (LogTimes::take(&mut sys::take_frame(&mut block)?)?, Vec::new());
    while let Some(mut piece) = sys::take_frame(&mut block)
        && let Some(at) = f64::take(&mut piece)
    {
        bytes.extend_from_slice(piece);
        log.reads.push((super::line_feeds(piece), at));
    }
    Some((log, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_of_any_size_leave_each_streams_true_end() {
        let (file, folder) = (tempfile::tempfile().unwrap(), tempfile::tempdir().unwrap());
        let mut spare = SpareLogs::new(file.try_clone().unwrap());
        let mut streams = ["a", "b"].map(|name| (name, SpareLog::default(), Tail::new(8 << 20)));
        for (round, size) in [1, 70_000, 9, PIECE, 300_000, 5, 4000, 65_000, 2].iter().enumerate() {
            for (name, log, stream) in &mut streams {
                stream.push(&format!("{name}{round}\n").repeat(*size).as_bytes()[..*size]);
                spare.add(log, stream, 0.0, &|| LogTimes {
                    file: name.to_string(),
                    ..LogTimes::default()
                });
            }

            let logs = restore(&file, folder.path());

            assert_eq!(logs.len(), 2);
            for (log, (name, _, stream)) in logs.iter().rev().zip(&streams) {
                let kept = std::fs::read(folder.path().join(name)).unwrap();
                assert!(kept == stream.bytes()[log.skipped as usize..], "round {round}");
                assert!(kept.len() >= stream.bytes().len().min(PIECE));
            }
        }
        spare.remove(&mut streams[0].1);
        assert_eq!(restore(&file, folder.path()).len(), 1);
    }
}
