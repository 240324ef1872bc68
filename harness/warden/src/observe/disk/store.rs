//! Keeps bytes that a program has overwritten, in a nameless file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use harness_base::protocol::observe::recording::PAGE;
use harness_sys as sys;

use super::ranges::{Divisible, Ranges};
use super::too_large;

/// The file is handed out in segments of this size. One is used again once nothing refers to it.
const SEGMENT: u64 = 256 << 10;

pub(super) struct Store {
    folder: PathBuf,
    limit: u64,
    segments: Vec<Rc<Segment>>,
    /// The segment that is being filled, and how much of it is.
    current: usize,
    filled: u64,
}

pub(super) struct Segment {
    file: Rc<File>,
    start: u64,
}

/// What some bytes of a file were.
#[derive(Clone)]
pub(super) enum Old {
    /// A hole, or beyond its end.
    Zeros,
    /// From this offset in that segment on.
    Stored(Rc<Segment>, u64),
}

impl Divisible for Old {
    fn skip(&self, count: u64) -> Self {
        match self {
            Self::Zeros => Self::Zeros,
            Self::Stored(segment, at) => Self::Stored(segment.clone(), at + count),
        }
    }

    fn joins(&self, count: u64, next: &Self) -> bool {
        match (self, next) {
            (Self::Zeros, Self::Zeros) => true,
            (Self::Stored(one, at), Self::Stored(other, next)) => {
                Rc::ptr_eq(one, other) && at + count == *next
            }
            _ => false,
        }
    }
}

impl Store {
    pub(super) fn new(folder: &Path, limit: u64) -> Self {
        Self { folder: folder.into(), limit, segments: Vec::new(), current: 0, filled: SEGMENT }
    }

    fn full(&self) -> io::Error {
        too_large(format!(
            "over {} MiB were overwritten or mapped, and not synced",
            self.limit >> 20
        ))
    }

    /// Adds those of these `bytes` of a file of `size` that `old` lacks.
    pub(super) fn save(
        &mut self,
        old: &mut Ranges<Old>,
        bytes: &Range<u64>,
        size: u64,
        open: &dyn Fn() -> io::Result<File>,
    ) -> io::Result<()> {
        let gaps = old.gaps(&(bytes.start..bytes.end.min(size)));
        if !gaps.is_empty() {
            let (file, mut parts) = (open()?, Vec::new());
            for gap in gaps {
                // Looking for the end of the data costs more than copying a small hole does.
                match gap.end - gap.start <= SEGMENT {
                    true => parts.push(gap),
                    false => parts.extend(sys::data_within(&file, gap)?),
                }
            }
            if parts.iter().map(|part| part.end - part.start).sum::<u64>() > self.limit {
                return Err(self.full());
            }
            for part in parts {
                self.copy(old, &file, part)?;
            }
        }
        old.fill(bytes, &Old::Zeros);
        Ok(())
    }

    fn copy(&mut self, old: &mut Ranges<Old>, file: &File, mut part: Range<u64>) -> io::Result<()> {
        while !part.is_empty() {
            if self.filled == SEGMENT {
                self.turn_to_free_segment()?;
            }
            let count = (part.end - part.start).min(SEGMENT - self.filled);
            let (segment, mut bytes) = (&self.segments[self.current], vec![0; count as usize]);
            file.read_exact_at(&mut bytes, part.start)?;
            segment.file.write_all_at(&bytes, segment.start + self.filled)?;
            old.add(part.start..part.start + count, Old::Stored(segment.clone(), self.filled));
            self.filled += count;
            part.start += count;
        }
        Ok(())
    }

    fn turn_to_free_segment(&mut self) -> io::Result<()> {
        let count = self.segments.len();
        let mut in_turn = (0..count).map(|step| (self.current + step) % count);
        let free = in_turn.find(|index| Rc::strong_count(&self.segments[*index]) == 1);
        if free.is_none() {
            let start = count as u64 * SEGMENT;
            let file = match self.segments.first() {
                _ if start >= self.limit => return Err(self.full()),
                Some(first) => first.file.clone(),
                None => Rc::new(tempfile::tempfile_in(&self.folder)?),
            };
            self.segments.push(Rc::new(Segment { file, start }));
        }
        (self.current, self.filled) = (free.unwrap_or(count), 0);
        Ok(())
    }
}

/// Is given some bytes of a file that are no longer as they were, and what they were.
type OnChange<'a> = &'a mut dyn FnMut(Range<u64>, &[u8]) -> io::Result<()>;

impl Old {
    /// Compares the `bytes` of `file` that this stands for, page by page. They must be within its length.
    pub(super) fn compare(
        &self,
        file: &File,
        bytes: Range<u64>,
        on_change: OnChange<'_>,
    ) -> io::Result<()> {
        let parts = match self {
            Self::Zeros => sys::data_within(file, bytes.clone())?,
            Self::Stored(..) => vec![bytes.clone()],
        };
        for part in parts {
            for start in part.clone().step_by(SEGMENT as usize) {
                let chunk = start..part.end.min(start + SEGMENT);
                self.skip(start - bytes.start).compare_chunk(file, chunk, on_change)?;
            }
        }
        Ok(())
    }

    fn compare_chunk(
        &self,
        file: &File,
        bytes: Range<u64>,
        on_change: OnChange<'_>,
    ) -> io::Result<()> {
        let count = (bytes.end - bytes.start) as usize;
        let (mut before, mut now) = (vec![0; count], vec![0; count]);
        if let Self::Stored(segment, at) = self {
            segment.file.read_exact_at(&mut before, segment.start + at)?;
        }
        file.read_exact_at(&mut now, bytes.start)?;
        let mut from = 0;
        while from < count {
            let start = bytes.start + from as u64;
            let to = count.min(from + PAGE - start as usize % PAGE);
            if before[from..to] != now[from..to] {
                on_change(start..bytes.start + to as u64, &before[from..to])?;
            }
            from = to;
        }
        Ok(())
    }
}
