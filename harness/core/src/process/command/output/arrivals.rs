//! When the bytes of a stream came, so that a failure's page can put each line at its time.

use harness_base::Tail;
use harness_base::evidence::page::line_feeds;
use harness_sys as sys;

const MAX_READS: usize = 8192;

/// For each read, where it began and when it was made.
#[derive(Debug, Default)]
pub struct Arrivals(Vec<(u64, u64)>);

impl Arrivals {
    /// Notes that the bytes from `offset` on have just come.
    pub(crate) fn note(&mut self, offset: u64) {
        if self.0.len() == MAX_READS {
            // The older half becomes twice as coarse. A failure is most often about the latest lines.
            let kept = self.0.iter().enumerate().filter(|(n, _)| n % 2 == 0 || *n >= MAX_READS / 2);
            self.0 = kept.map(|(_, read)| *read).collect();
        }
        self.0.push((offset, sys::now()));
    }

    /// For each read of what `stream` still holds: how many line feeds follow its beginning, and its time.
    pub(crate) fn by_line(&self, stream: &Tail) -> Vec<(usize, u64)> {
        let (mut reads, mut feeds, mut end) = (Vec::new(), 0, stream.total());
        for &(offset, time) in self.0.iter().rev() {
            let (start, bytes) = stream.between(offset, end);
            feeds += line_feeds(bytes);
            reads.push((feeds, time));
            if start > offset {
                break;
            }
            end = offset;
        }
        reads.reverse();
        reads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_keeps_its_first_time_and_each_of_its_latest() {
        let (mut arrivals, mut stream) = (Arrivals::default(), Tail::new(1 << 20));
        for _ in 0..5 * MAX_READS {
            arrivals.note(stream.total());
            stream.push(b"one\ntwo\n");
        }

        let feeds = Vec::from_iter(arrivals.by_line(&stream).into_iter().map(|(feeds, _)| feeds));

        assert!(feeds.len() <= MAX_READS);
        assert_eq!(feeds[0], 10 * MAX_READS);
        assert!(feeds.iter().rev().take(MAX_READS / 2).copied().eq((2..=MAX_READS).step_by(2)));
    }
}
