//! The sockets that the two sides of a partition hold, at one look.

use std::time::{Duration, Instant};

use harness_base::{VecMap, scaled};
use harness_core::process::command::Process;
use harness_sys::{HeldSocket, Listeners};

/// How long a warden's message that its program has started may take.
const START_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Holdings {
    /// By inode.
    pub(super) holders: VecMap<u64, Holder>,
    /// The name of a command that may hold further ones.
    pub(super) hidden: Option<String>,
}

#[derive(Clone)]
pub(super) struct Holder {
    pub(super) side: usize,
    /// That of the command.
    pub(super) name: String,
    pub(super) socket: HeldSocket,
}

impl Holdings {
    pub(super) fn of(sides: &[Vec<Process>; 2]) -> Self {
        let (mut holders, mut hidden) = (Vec::new(), None);
        let deadline = Instant::now() + scaled(START_LIMIT);
        let members = |process: &Process| loop {
            match process.members() {
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(1)),
                members => break members,
            }
        };
        for (side, processes) in sides.iter().enumerate() {
            for process in processes {
                let name = process.name();
                let held = members(process).and_then(|members| Listeners::of(&members));
                for socket in held.iter().flat_map(Listeners::sockets) {
                    holders.push((socket.inode, Holder { side, name: name.clone(), socket }));
                }
                if !held.is_some_and(|held| held.is_complete()) {
                    hidden = Some(name);
                }
            }
        }
        Self { holders: holders.into(), hidden }
    }

    pub(super) fn holder(&self, inode: Option<u64>) -> Option<&Holder> {
        self.holders.get(&inode?)
    }
}
