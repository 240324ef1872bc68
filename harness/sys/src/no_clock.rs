//! Stands in for the timekeeper where no call can be intercepted, so that no program is on a clock.

use std::time::{Duration, Instant};

use crate::{ClockNews, Due, Offsets, Pid, Tracee};

#[derive(Default)]
pub struct Timekeeper {
    pub news: Vec<(Pid, ClockNews)>,
}

impl Timekeeper {
    pub fn forked(&mut self, _process: Pid, _command: usize) {}

    pub fn executed(&mut self, _process: Pid, _command: usize) {}

    pub fn forget(&mut self, _thread: Pid) {}

    pub fn stopped(&mut self, _thread: Pid, _status: i32) {}

    pub fn before(&mut self, _process: Pid, _: &Tracee) -> bool {
        false
    }

    pub fn after(&mut self, _thread: Pid) -> bool {
        false
    }

    pub fn follows(&self, _thread: Pid) -> bool {
        false
    }

    pub fn can_change(&self) -> bool {
        true
    }

    pub fn change(&mut self, _: &Offsets) {}

    pub fn set_advancing(&mut self, _advances: bool) {}

    pub fn listen(&mut self) {}

    pub fn deadlines(&mut self) -> Vec<Due> {
        Vec::new()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        None
    }

    pub fn wake(&mut self) {}

    pub fn set_parking(&mut self, _parks: bool) {}

    pub fn has_naps(&self) -> bool {
        false
    }

    pub fn first_busy(&self, _processes: &[Pid]) -> Option<Pid> {
        None
    }

    pub fn cpu_time(_process: Pid) -> Option<Duration> {
        None
    }

    pub fn date_of_file(&self, stamp: i64) -> i64 {
        stamp
    }

    pub fn choose_file_time(&mut self, _time: i64) {}

    pub fn real_date() -> i64 {
        0
    }
}
