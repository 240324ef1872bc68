//! The processes and threads of observed commands, and which program each runs.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use harness_base::protocol::fake_paths;
use harness_base::protocol::observe::journal::Image;
use harness_base::protocol::watch::Watch;
use harness_base::text;
use harness_sys::{self as sys, OsText, Pid};

/// The length at which the kernel cuts a process's name.
const SHORT_NAME: usize = 15;

#[derive(Clone)]
pub(super) struct Member {
    pub(super) pid: Pid,
    pub(super) watch: Rc<Watch>,
    /// 0 in the command's warden, and until the program has been executed.
    pub(super) image: u32,
    pub(super) name: Rc<str>,
    /// It is the process that the command has started.
    pub(super) is_program: bool,
    pub(super) is_fake: bool,
    /// It is a warden that has not started it yet.
    awaits_program: bool,
}

#[derive(Default)]
pub(super) struct Members {
    processes: HashMap<Pid, Member>,
    /// The process of each thread that has made a call and is not its first.
    threads: HashMap<Pid, Pid>,
    images: u32,
}

impl Members {
    pub(super) fn adopt(&mut self, pid: Pid, watch: Watch) {
        let (watch, name) = (Rc::new(watch), "".into());
        self.processes.insert(
            pid,
            Member {
                pid,
                watch,
                image: 0,
                name,
                is_program: false,
                is_fake: false,
                awaits_program: true,
            },
        );
    }

    pub(super) fn fork(&mut self, parent: Pid, pid: Pid) {
        if let Some(parent) = self.processes.get_mut(&parent) {
            let is_program = std::mem::take(&mut parent.awaits_program);
            let child = Member { pid, is_program, ..parent.clone() };
            self.processes.insert(pid, child);
        }
    }

    pub(super) fn exec(
        &mut self,
        pid: Pid,
        name: &OsText,
        path: Option<&Path>,
        arguments: &[OsText],
    ) -> Option<(Member, Image)> {
        let member = self.processes.get_mut(&pid)?;
        let words = Vec::from_iter(arguments.iter().take(3).map(|it| text::lossless(&it.to_os())));
        let mut name = text::lossless(&name.to_os());
        if name.len() >= SHORT_NAME {
            let mut files = words.iter().filter_map(|word| word.rsplit('/').next());
            name = files.find(|file| file.starts_with(&name)).map_or(name.clone(), String::from);
        }
        let is_script = name.ends_with("sh")
            && words.get(1).is_some_and(|it| it.starts_with('-') && it.ends_with('c'));
        let script = words
            .get(2)
            .filter(|_| is_script)
            .map(|it| (text::excerpt(&words[1], 20), text::excerpt(it, 2000)));
        self.images += 1;
        let image = Image { number: self.images, parent: member.image, name, script };
        (member.image, member.name) = (image.number, image.name.as_str().into());
        member.is_fake = path.is_some_and(fake_paths::is_fake);
        Some((member.clone(), image))
    }

    pub(super) fn get(&self, pid: Pid) -> Option<&Member> {
        self.processes.get(&pid)
    }

    pub(super) fn of_thread(&mut self, thread: Pid) -> Option<Member> {
        if let Some(member) = self.processes.get(&thread) {
            return Some(member.clone());
        }
        let process = self.threads.get(&thread).copied().or_else(|| sys::process_of(thread))?;
        self.threads.insert(thread, process);
        self.processes.get(&process).cloned()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Member> {
        self.processes.values()
    }

    /// The running programs that this journal is kept for.
    pub(super) fn of_journal(&self, number: usize) -> impl Iterator<Item = &Member> {
        self.processes
            .values()
            .filter(move |it| it.image > 0 && !it.is_fake && it.watch.journals.contains(&number))
    }

    pub(super) fn threads_of(&self, process: Pid) -> Vec<Pid> {
        let others =
            self.threads.iter().filter(|(_, of)| **of == process).map(|(thread, _)| *thread);
        others.chain([process]).collect()
    }

    pub(super) fn end_thread(&mut self, thread: Pid) {
        self.threads.remove(&thread);
    }

    pub(super) fn remove(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }
}
