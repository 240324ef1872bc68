//! The times of files. The kernel stamps them with the real time, and programs are shown what their own
//! clock read at that moment. A time that a program has set is shown as it is.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use libc::c_long;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::keeper::Timekeeper;
use super::program::Program;
use super::time::{SECOND, Unit, real};
use crate::intercept::Tracee;
use crate::{ClockNews, Offsets, Pid};

#[rustfmt::skip]
pub(super) const READING: &[c_long] = &[
    libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx,
    #[cfg(target_arch = "x86_64")] libc::SYS_stat,
    #[cfg(target_arch = "x86_64")] libc::SYS_lstat,
];
#[rustfmt::skip]
pub(super) const SETTING: &[c_long] = &[
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")] libc::SYS_utime,
    #[cfg(target_arch = "x86_64")] libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")] libc::SYS_futimesat,
];

const MAX_CHANGES: usize = 250_000;
const MAX_CHOSEN: usize = 1_000_000;
/// No test lasts so long, so the kernel will stamp no file with a time that is this far ahead.
const HORIZON: i64 = 7 * 86_400 * SECOND;
/// Well over the longest tick of the clock that stamps files.
const TICK_LIMIT: Duration = Duration::from_millis(100);
/// Where a `statx` has the times of access, birth, change and modification. libc has it for glibc alone.
const STATX_TIMES: u64 = 64;

#[derive(Default)]
pub(super) struct Stamps {
    /// The real time of the first change. Files that are no younger have their true dates.
    began: Option<i64>,
    /// The latest offsets, each with the real time after which it was in force.
    changes: VecDeque<(i64, Offsets)>,
    /// The times that have been set, and could be taken for the kernel's.
    chosen: BTreeSet<i64>,
    /// Some of those have not fitted.
    is_full: bool,
    probe: Option<File>,
}

fn real_now() -> i64 {
    real(libc::CLOCK_REALTIME).unwrap_or(0)
}

impl Stamps {
    /// Whether every file still has its true date.
    pub(super) fn are_real(&self) -> bool {
        self.began.is_none()
    }

    /// `offsets` are about to be put in force.
    pub(super) fn note_change(&mut self, offsets: &Offsets) {
        let now = real_now();
        self.began.get_or_insert(now);
        if self.changes.len() == MAX_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back((now, offsets.clone()));
        let began = Instant::now();
        // Stamps lag by up to a tick, so the next file could seem older than this change. Since Linux 6.13,
        // the second try ends that for all files: one whose time has been read gets an exact stamp.
        for tries in 0.. {
            if self.next_stamp().is_some_and(|stamp| stamp > now) || began.elapsed() > TICK_LIMIT {
                break;
            } else if tries > 0 {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// The earliest time that a file can get from now on.
    fn next_stamp(&mut self) -> Option<i64> {
        if self.probe.is_none() {
            self.probe = memfd_create(c"stamps", MFdFlags::MFD_CLOEXEC).ok().map(File::from);
        }
        let Some(probe) = &self.probe else { return real(libc::CLOCK_REALTIME_COARSE) };
        let file = probe.write_all_at(b".", 0).and_then(|()| probe.metadata()).ok()?;
        Some(file.mtime() * SECOND + file.mtime_nsec())
    }

    fn choose(&mut self, time: i64) {
        let now = real_now();
        if (self.began.unwrap_or(now)..now + HORIZON).contains(&time) {
            self.is_full |= self.chosen.len() == MAX_CHOSEN;
            self.chosen.extend((!self.is_full).then_some(time));
        }
    }

    /// The date for `stamp`, with the `share` that its reader has of the offsets. `None` if that is forgotten.
    fn date(&self, stamp: i64, may_be_set: bool, share: &dyn Fn(&Offsets) -> i64) -> Option<i64> {
        let is_recent = self.began.is_some_and(|began| began < stamp && stamp <= real_now());
        if !is_recent || (may_be_set && self.chosen.contains(&stamp)) {
            return Some(stamp);
        } else if may_be_set && self.is_full {
            return None;
        }
        let latest = self.changes.partition_point(|(at, _)| *at < stamp).checked_sub(1)?;
        Some(stamp + share(&self.changes[latest].1))
    }

    /// Dates the `N` words of times at `address`. The time of change, which nobody can set, is the third.
    fn show<const N: usize>(&self, program: &Program, address: u64) -> Option<()> {
        let Some(stamps) = program.read::<N>(address) else { return Some(()) };
        let (mut dates, changed) = (stamps, [stamps[4], stamps[5]]);
        for time in dates.as_chunks_mut().0 {
            let Some(stamp) = Unit::Nano.join(*time) else { continue };
            let date = self.date(stamp, *time != changed, &|it| program.share_of(it)[0])?;
            if date != stamp {
                *time = Unit::Nano.split(date);
            }
        }
        if dates != stamps {
            let _ = program.write(address, &dates);
        }
        Some(())
    }
}

impl Timekeeper {
    /// The date that a program with no skew is shown for a file's time of modification.
    pub fn date_of_file(&self, stamp: i64) -> i64 {
        self.stamps.date(stamp, true, &|offsets| offsets.wall).unwrap_or(stamp)
    }

    /// A file is about to be given this time, which is to be shown as it is.
    pub fn choose_file_time(&mut self, time: i64) {
        self.stamps.choose(time);
    }

    /// `call` is one of [`SETTING`], and is about to be made.
    pub(super) fn note_file_times(&mut self, process: Pid, call: &Tracee) {
        let (program, [_, second, third, ..]) = (&self.programs[&process], call.arguments);
        let (words, unit) = match call.number {
            libc::SYS_utimensat => (program.read(third), Unit::Nano),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => (program.read(second).map(|[a, b]| [a, 0, b, 0]), Unit::Nano),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat => (program.read(third), Unit::Micro),
            _ => (program.read(second), Unit::Micro),
        };
        let words: [i64; 4] = words.unwrap_or_default();
        // `UTIME_NOW` and `UTIME_OMIT` are no valid times.
        for time in words.as_chunks().0.iter().filter_map(|time| unit.join(*time)) {
            self.stamps.choose(time);
        }
    }

    /// `call` is one of [`READING`], and has just succeeded.
    pub(super) fn show_file_times(&mut self, process: Pid, call: &Tracee) {
        let (program, [_, second, third, _, fifth, _]) = (&self.programs[&process], call.arguments);
        let times = offset_of!(libc::stat, st_atime) as u64;
        let shown = match call.number {
            libc::SYS_statx => self.stamps.show::<8>(program, fifth + STATX_TIMES),
            libc::SYS_newfstatat => self.stamps.show::<6>(program, third + times),
            _ => self.stamps.show::<6>(program, second + times),
        };
        if shown.is_none() {
            let why = format!(
                "read the times of a file, which are known only for the last {MAX_CHANGES} steps, and \
                 until {MAX_CHOSEN} have been set"
            );
            self.news.push((process, ClockNews::Blind(why)));
        }
    }
}
