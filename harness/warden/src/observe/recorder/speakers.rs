//! When a workload's programs have said what the test then notes as a promise.
//!
//! A note comes some time after the acknowledgement, when the server may have synced. So it is dated
//! to the last thing that was said, which cannot be before the acknowledgement. To keep that from being
//! much later, nothing more is said after a change to the folder until the clients have reacted.

use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::rc::Rc;
use std::time::{Duration, Instant};

use harness_base::protocol::watch::Watch;
use harness_sys::FileId;

use super::super::members::Member;

/// How long a call is held back for a client command that has had a reply, and neither exits nor asks again.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Speakers {
    all: Vec<Speaker>,
    /// The device that all sockets have.
    sockets: Option<FileId>,
    /// How many things have been said.
    said: usize,
    /// How many of them may be acknowledgements that the clients have yet to react to.
    awaited: usize,
    /// A call has touched the folder since the last thing was said.
    has_news: bool,
    /// How often the test has been at rest since a call was first held back.
    rests: Option<usize>,
    /// When that was.
    held_since: Instant,
    /// The number of the last thing that a server has said through a socket.
    last_reply: Option<usize>,
}

/// One start of a command, with all its processes.
struct Speaker {
    /// Its address tells the start from the others.
    watch: Rc<Watch>,
    uses_folder: bool,
    is_server: bool,
    program_has_exited: bool,
    /// The number of the last thing that it has said.
    last_said: Option<usize>,
    /// How many of its possible acknowledgements no note has been dated by.
    unclaimed: usize,
    /// The number of the last thing that it has said through a socket.
    last_sent: Option<usize>,
    /// It has used up the [`PATIENCE`], which it can do only once.
    is_given_up: bool,
}

impl Speaker {
    /// A client knows nothing of the folder but what it has been told.
    fn knows_folder(&self) -> bool {
        self.uses_folder || self.is_server
    }

    /// Whether it is a client that may yet tell the test of that reply, even if it sleeps now.
    fn may_pass_on(&self, reply: Option<usize>) -> bool {
        let is_running = !self.program_has_exited && !self.is_given_up;
        is_running && !self.knows_folder() && self.last_sent.is_some() && self.last_sent < reply
    }
}

impl Speakers {
    pub(super) fn new() -> Self {
        let sockets = UnixDatagram::unbound().ok().and_then(|it| FileId::of_open(it.as_fd()));
        Self {
            all: Vec::new(),
            sockets,
            said: 0,
            awaited: 0,
            has_news: false,
            rests: None,
            held_since: Instant::now(),
            last_reply: None,
        }
    }

    fn of(&mut self, member: &Member) -> &mut Speaker {
        if let Some(index) = self.all.iter().rposition(|it| Rc::ptr_eq(&it.watch, &member.watch)) {
            return &mut self.all[index];
        }
        self.all.retain(|it| it.knows_folder() || Rc::strong_count(&it.watch) > 1);
        let index = self.all.len();
        self.all.push(Speaker {
            watch: member.watch.clone(),
            uses_folder: false,
            is_server: false,
            program_has_exited: false,
            last_said: None,
            unclaimed: 0,
            last_sent: None,
            is_given_up: false,
        });
        &mut self.all[index]
    }

    pub(super) fn note_use(&mut self, member: &Member) {
        self.of(member).uses_folder = true;
    }

    pub(super) fn note_news(&mut self) {
        self.has_news = true;
    }

    /// What a server prints is its log. It acknowledges through its sockets.
    pub(super) fn note_bind(&mut self, member: &Member) {
        let speaker = self.of(member);
        if !speaker.is_server {
            (speaker.is_server, speaker.unclaimed) = (true, 0);
        }
    }

    /// Whether `member` must wait before it says anything.
    pub(super) fn holds_back(&mut self, member: &Member) -> bool {
        let must_wait = self.awaited > 0 && self.has_news && self.of(member).knows_folder();
        if must_wait && self.rests.is_none() {
            (self.rests, self.held_since) = (Some(0), Instant::now());
        }
        must_wait
    }

    /// `member` is about to write to `channel`, or else to change a file outside the folder.
    pub(super) fn note_words(&mut self, member: &Member, channel: Option<FileId>) {
        let is_socket = channel.zip(self.sockets).is_some_and(|(a, b)| a.device == b.device);
        let number = self.next_number();
        let speaker = self.of(member);
        let may_acknowledge = is_socket || (channel.is_some() && !speaker.is_server);
        if speaker.is_server && !is_socket && speaker.unclaimed > 0 {
            // That is its log, and the next note is for the reply before it.
            return;
        }
        speaker.last_said = Some(number);
        speaker.last_sent = is_socket.then_some(number).or(speaker.last_sent);
        speaker.unclaimed += usize::from(may_acknowledge);
        if speaker.knows_folder() {
            self.last_reply = is_socket.then_some(number).or(self.last_reply);
            self.awaited += usize::from(may_acknowledge);
            self.has_news = false;
        }
    }

    /// Whether the test can learn of this exit, which is then one more thing said.
    pub(super) fn note_exit(&mut self, member: &Member) -> bool {
        let speaker = self.of(member);
        speaker.program_has_exited |= member.is_program;
        if !speaker.program_has_exited {
            return false;
        }
        let number = self.next_number();
        self.of(member).last_said = Some(number);
        true
    }

    fn next_number(&mut self) -> usize {
        self.said += 1;
        self.said - 1
    }

    /// The number of the thing said that a note is dated to. `None` if no acknowledgement has been
    /// seen for it, as when a server answers by closing the connection.
    pub(super) fn date_note(&mut self) -> Option<usize> {
        self.awaited = self.awaited.saturating_sub(1);
        self.rests = None;
        let claimable = self.all.iter_mut().filter(|it| it.knows_folder() && it.unclaimed > 0);
        claimable.max_by_key(|it| it.last_said)?.unclaimed -= 1;
        self.all.iter().filter(|it| it.knows_folder()).filter_map(|it| it.last_said).max()
    }

    /// Only the second rest is known to have begun after the call was held back.
    pub(super) fn note_rest(&mut self) {
        let Some(rests) = &mut self.rests else { return };
        *rests += 1;
        for client in self.all.iter_mut().filter(|it| it.may_pass_on(self.last_reply)) {
            client.is_given_up = self.held_since.elapsed() >= PATIENCE;
            *rests = 0;
        }
        if *rests == 2 {
            (self.awaited, self.rests) = (0, None);
        }
    }
}
