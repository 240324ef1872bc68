//! Faults on reads. While one is in force, the threads that it applies to stop at every call.

use std::io;
use std::os::fd::OwnedFd;

use harness_base::protocol::observe::faults::{Call as Kind, Order};
use harness_base::text;
use harness_sys::{self as sys, Pid, Place, Tracee};

use super::Faults;
use crate::observe::members::Member;
use crate::observe::{Observer, blindness};

impl Observer {
    pub(in crate::observe) fn order_faults(
        &mut self,
        set: usize,
        order: Order,
        file: impl FnOnce() -> Option<OwnedFd>,
    ) {
        let needs_reads = matches!(&order, Order::Set(_, spec) if spec.call == Kind::Read);
        if matches!(order, Order::Release) {
            self.disks.begin_teardown();
        }
        self.faults.serve(set, order, file);
        if !needs_reads {
            return;
        }
        for member in self.members.all() {
            if !self.faults.need_reads_of(member) {
                continue;
            }
            for thread in Tracee::threads_of(member.pid) {
                // One whose call is followed, or that waits at one, has a stop ahead anyway.
                let will_stop = self.pending.contains_key(&thread)
                    || self.faults.holds.has(thread)
                    || self.clock.follows(thread);
                if Tracee::set_stepped(thread, true) && !will_stop {
                    Tracee::interrupt(thread);
                }
            }
            self.faults.note_maps(member, sys::mapped_files(member.pid));
        }
    }

    /// `process` is new, or has a new program, and has not gone on yet.
    pub(in crate::observe) fn follow_reads(&mut self, process: Pid) {
        if self.members.get(process).is_some_and(|member| self.faults.need_reads_of(member)) {
            Tracee::set_stepped(process, true);
        }
    }

    /// The thread is held after a call that only a fault has followed, or is stepped.
    pub(in crate::observe) fn at_other_stop(&mut self, thread: Pid) {
        if self.faults.holds.rewinds(thread) {
            return;
        } else if let Some((read, errno)) = self.faults.failing_reads.remove(&thread) {
            read.pretend_failure(errno);
        } else if let Some(tracee) = Tracee::at_step(thread)
            && let Some(member) = self.members.of_thread(thread)
        {
            return self.faults.before_step(thread, &member, tracee);
        }
        Tracee::release(thread);
    }
}

impl Faults {
    /// Calls that the filter stops, such as `sendfile`, meet their faults there.
    fn before_step(&mut self, thread: Pid, member: &Member, mut tracee: Tracee) {
        if tracee.is_read() {
            if self.holds.keeps(thread, &mut tracee)
                || self.holds(thread, member, None, &mut tracee)
            {
                return;
            } else if let Some(errno) = self.harm(member, None, &mut tracee) {
                tracee.read_nothing();
                self.failing_reads.insert(thread, (tracee, errno));
                return;
            }
        }
        if self.need_reads_of(member) {
            self.note_maps(member, tracee.file_to_map().map(Vec::from_iter));
        } else if !self.holds.has(thread) {
            Tracee::set_stepped(thread, false);
        }
        Tracee::release(thread);
    }

    fn note_maps(&mut self, member: &Member, mapped: io::Result<Vec<Place>>) {
        self.note_blind(member, |path| match &mapped {
            Ok(places) => {
                let file = &places.iter().find(|place| place.path.starts_with(path))?.path;
                let file = text::lossless(file.as_os_str());
                Some(format!("maps {file} into its memory, where no read can fail"))
            }
            Err(error) => blindness(error),
        });
    }
}
