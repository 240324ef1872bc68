//! The logs that a failure leaves: which are kept, how much of each, and their spare copy.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use harness_base::evidence::page::{LogTimes, SpareLogs};
use harness_base::protocol::FromBody;
use harness_base::{files, lock, secret};
use harness_sys as sys;

use super::state::OutputState;
use crate::process::command::{Commands, Launch};

/// How much of each stream stays once the test can no longer ask for it.
const LOG_LIMIT: usize = 1 << 20;
/// Longer ones stay whole, until they add up to this.
const WHOLE_LOGS: usize = 16 << 20;
/// How many logs of programs that ended unasked are saved. Half are for endings that were not taken.
const MAX_SAVED: usize = 100;
/// How far the spare copy may lag behind a flood.
const MAX_LAG: u64 = 4 << 20;

#[derive(Default)]
struct Keeping {
    /// How much of `WHOLE_LOGS` is used.
    whole: AtomicUsize,
    /// It is made with the first output, unless that fails.
    spare: OnceLock<Option<Mutex<SpareLogs>>>,
}

impl Launch {
    fn keeping(&self) -> &Keeping {
        self.command.scenario.extension()
    }

    pub(crate) fn shrink_logs(&self) {
        let (mut state, whole) = (self.state(), &self.keeping().whole);
        for stream in &mut state.output.streams {
            let size = stream.tail.bytes().len();
            let stays_whole = size > LOG_LIMIT && whole.load(SeqCst) + size <= WHOLE_LOGS;
            whole.fetch_add(if stays_whole { size } else { 0 }, SeqCst);
            stream.tail.shrink(if stays_whole { size } else { LOG_LIMIT });
        }
        state.output.transcript = Default::default();
    }

    /// Its file is called as in `003-api.stdout`, with the number of the start.
    fn log_of(&self, stream: usize) -> LogTimes {
        let name = files::file_name(&secret::hide(&self.command.name));
        LogTimes {
            file: format!("{:03}-{name}.{}", self.serial, ["stdout", "stderr"][stream]),
            source: self.command.name.clone(),
            instance: self.instance(),
            is_incidental: !self.command.is_listed(),
            ..LogTimes::default()
        }
    }

    /// Writes its logs into `folder`, and adds them to `logs`.
    pub(super) fn write_logs(&self, folder: &Path, logs: &mut Vec<LogTimes>) -> io::Result<()> {
        for index in 0..2 {
            let (stream, mut log) = (&mut self.state().output.streams[index], self.log_of(index));
            stream.echo(true);
            let kept = stream.tail.bytes();
            log.skipped = stream.tail.total() - kept.len() as u64;
            if stream.tail.total() > 0 {
                let hidden = secret::hide_in_end(kept, log.skipped > 0);
                files::write_private(&folder.join(&log.file), &hidden)?;
                for &(feeds, time) in &stream.arrivals.by_line(&stream.tail) {
                    log.reads.push((feeds, self.command.scenario.seconds(time)));
                }
                logs.push(log);
            }
        }
        Ok(())
    }

    /// Brings the spare copy up to date. It runs before a waiter can see the `output`.
    pub(crate) fn copy_logs(&self, output: &mut OutputState, is_flooding: bool) {
        let scenario = &self.command.scenario;
        let open = || {
            let file = tempfile::tempfile_in(scenario.scratch().root()).ok()?;
            scenario.send_with(&FromBody::SpareLogs, vec![file.try_clone().ok()?.into()]);
            Some(Mutex::new(SpareLogs::new(file)))
        };
        for index in 0..2 {
            let stream = &mut output.streams[index];
            if stream.tail.total() - stream.spare.done > if is_flooding { MAX_LAG } else { 0 }
                && let Some(spare) = self.keeping().spare.get_or_init(open)
            {
                let at = scenario.seconds(sys::now());
                lock(spare).add(&mut stream.spare, &stream.tail, at, &|| self.log_of(index));
            }
        }
    }

    /// Its logs are no longer kept. Returns whether it had any.
    pub(crate) fn forget_logs(&self) -> bool {
        let streams = &mut self.state().output.streams;
        if let Some(Some(spare)) = self.keeping().spare.get() {
            for stream in &mut *streams {
                lock(spare).remove(&mut stream.spare);
            }
        }
        streams[0].tail.total() + streams[1].tail.total() > 0
    }

    /// Keeps later commands from pushing its logs out.
    pub(crate) fn save_logs(&self) {
        let saved = &mut Commands::of(&self.command.scenario).saved_logs;
        if saved.len() < MAX_SAVED {
            saved.insert(self.serial);
        }
    }

    /// The test has taken the ending, so its logs may make way.
    pub(crate) fn release_logs(&self, was_success: bool) {
        let saved = &mut Commands::of(&self.command.scenario).saved_logs;
        if was_success || saved.len() > MAX_SAVED / 2 {
            saved.remove(&self.serial);
        }
    }
}
