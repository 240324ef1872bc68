//! The clock that dates files. It moves in ticks, and `make` takes two files of one tick to be of one age.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// A little over the longest tick that any file system has.
const LONGEST_TICK: Duration = Duration::from_millis(2100);

/// Waits until a file that is written in `folder` is newer than `time`, and returns the time that it would get.
pub fn let_pass(folder: &Path, time: SystemTime) -> io::Result<SystemTime> {
    let (probe, began) = (tempfile::tempfile_in(folder)?, Instant::now());
    for round in 0.. {
        let now = probe.metadata()?.modified()?;
        if now > time || began.elapsed() > LONGEST_TICK {
            return Ok(now);
        } else if round > 0 {
            // A recent Linux needs no wait: it dates a file exactly once its time has been read.
            std::thread::sleep(Duration::from_micros(250));
        }
        probe.write_all_at(b".", 0)?;
    }
    Ok(time)
}
