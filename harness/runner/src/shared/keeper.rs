//! The process that runs one shared set-up for as long as the run lasts, and answers for it.

use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use harness_base::protocol::shared::{
    Answer, Farewell, KeeperSpec, Offer, SetUpRequest, ToHost, ToKeeper,
};
use harness_base::protocol::{Outcome, Role, TestSpec, ToRunner};
use harness_base::secret::Secret;
use harness_base::{Error, Secrets, Tail, Test, scaled, text};
use harness_sys::{self as sys, Channel, Helper};

use super::bridge::Bridges;
use super::run::{self, Run};
use crate::runner::{self, report};

/// How often to see whether the run's owner is alive.
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// Once nobody waits for the teardown: by when it begins, even if the set-up is still in use, and by
/// when it must be over. The warden's sweep takes up to a second more.
const UNATTENDED_START: Duration = Duration::from_millis(1200);
const UNATTENDED_LIMIT: Duration = Duration::from_millis(1700);
/// A process that is stopped must not hold up the others.
const SEND_LIMIT: Duration = Duration::from_secs(5);
/// How much of the end of the set-up's output a test is shown.
const SHOWN_OUTPUT: usize = 16 << 10;

struct Keeper {
    /// The one that libtest is running.
    test: &'static Test,
    set_up: &'static Test,
    run: Run,
    /// The name of its socket, until it has made way for another keeper.
    key: Option<String>,
    peers: Vec<Peer>,
    /// Until the set-up has ended.
    warden: Option<(Helper, Channel)>,
    folders: Vec<PathBuf>,
    /// Keep the set-ups that this one uses from ending before it.
    needs: Vec<Channel>,
    /// From when the set-up has its value until it is to end.
    body: Option<Channel>,
    was_up: bool,
    /// The body is checking itself.
    is_checking: bool,
    pipe: Option<PipeReader>,
    output: Tail,
    has_shown_output: bool,
    secrets: Secrets,
    /// The same, as they are passed on.
    heard_secrets: Vec<Secret>,
    /// Once the set-up has ended: what every test is told.
    ending: Option<Answer>,
    /// What the run has yet to be told.
    farewell: Option<Farewell>,
    /// When the owner was found to have gone.
    unattended: Option<Instant>,
    is_interrupted: bool,
}

struct Peer {
    channel: Channel,
    is_test: bool,
    /// It is the runner of a test that is not over yet.
    is_user: bool,
    wants_farewell: bool,
    /// How many of its checks wait for the body's next one, and for the one under way.
    checks: [usize; 2],
    /// A test has its runner's, which last until that leaves.
    bridges: Bridges,
}

pub(crate) fn run_and_exit(test: &'static Test, spec: KeeperSpec, socket: OwnedFd) -> ! {
    let (set_up, run) = (crate::role::set_up_at(spec.set_up), Run { owner: spec.owner });
    let mut keeper = Keeper {
        test,
        set_up,
        run,
        key: Some(run::key(test, set_up)),
        peers: Vec::new(),
        warden: None,
        folders: Vec::new(),
        needs: Vec::new(),
        body: None,
        was_up: false,
        is_checking: false,
        pipe: None,
        output: Tail::new(SHOWN_OUTPUT),
        has_shown_output: false,
        secrets: Secrets::default(),
        heard_secrets: Vec::new(),
        ending: None,
        farewell: None,
        unattended: None,
        is_interrupted: false,
    };
    // If no test has known that it was the last, nextest is gone by the end of the teardown.
    let is_nextest = run.owner.row().as_ref().is_some_and(crate::lineage::is_nextest);
    let console = is_nextest.then(|| sys::stderr_of(run.owner.pid)).flatten();
    if let Err(outcome) = keeper.start(&spec) {
        keeper.conclude(*outcome);
    }
    // It stays open to the end, since a socket that refuses a test is taken for a killed keeper's.
    let listener = UnixListener::from(socket);
    let _ = keeper.serve(&listener, is_nextest);
    run.leave(keeper.key.as_deref());
    keeper.bid_farewell();
    if let Some((mut console, farewell)) = console.zip(keeper.farewell) {
        let _ = console.write_all(farewell.text.as_bytes());
    }
    // The ordinary way out, so that coverage profiles are written.
    std::process::exit(0)
}

impl Keeper {
    fn start(&mut self, spec: &KeeperSpec) -> Result<(), Box<Outcome>> {
        runner::check_tools(self.set_up)?;
        let mut start = || {
            let ((link, theirs), (pipe, writer)) = (Channel::pair()?, io::pipe()?);
            let warden = Helper::start(
                &Role::Warden,
                &self.test.entry(),
                theirs,
                Some([writer.try_clone()?, writer]),
            )?;
            let _ = link.send(&TestSpec {
                set_up: Some(spec.set_up),
                entry: self.test.entry(),
                ..runner::spec(self.set_up, false)
            });
            (self.warden, self.pipe) = (Some((warden, link)), Some(pipe));
            io::Result::Ok(())
        };
        start().map_err(|error| {
            Box::new(Error::internal(format!("cannot start its warden: {error}")).into())
        })
    }

    /// Returns when the run is over, and the set-up has ended.
    fn serve(&mut self, listener: &UnixListener, is_nextest: bool) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (signals, writer) = io::pipe()?;
        [libc::SIGTERM, libc::SIGINT]
            .into_iter()
            .try_for_each(|it| sys::forward_signal(it, writer.as_fd()))?;
        loop {
            // First, so that all which the tests have said by then is heard below.
            if sys::is_readable(signals.as_fd()) || !self.run.owner.is_alive() {
                self.unattended.get_or_insert_with(Instant::now);
            }
            while let Ok((peer, _)) = listener.accept() {
                peer.set_nonblocking(false)?;
                self.admit(Channel::new(peer), None);
            }
            self.hear_peers();
            self.read_output();
            self.hear_warden();
            self.hear_body();
            if self.unattended.is_some() || self.peers.iter().any(|peer| peer.wants_farewell) {
                self.hear_peers();
                if self.wind_up() {
                    if self.unattended.is_some() || !is_nextest {
                        return Ok(());
                    }
                    // A test may follow after all. Unless the set-up has failed, it starts again.
                    let has_ended_well = matches!(self.ending, Some(Answer::Ended));
                    self.key.take_if(|_| has_ended_well).inspect(|key| self.run.retire(key));
                    self.bid_farewell();
                }
            }
            let channels = self.peers.iter().map(|peer| &peer.channel);
            let channels = channels.chain(&self.body).chain(self.warden.as_ref().map(|it| &it.1));
            let fds = channels.map(AsFd::as_fd).chain(self.pipe.as_ref().map(AsFd::as_fd));
            let fds = Vec::from_iter(fds.chain([listener.as_fd()]));
            sys::wait_readable(&fds, Some(Instant::now() + CHECK_EVERY));
        }
    }

    /// A test comes with the `bridges` of the runner that has introduced it.
    fn admit(&mut self, channel: Channel, bridges: Option<Bridges>) {
        let is_test = bridges.is_some();
        let _ = channel.limit_sends(scaled(SEND_LIMIT));
        if is_test {
            let _ = channel.send(&Answer::Secrets(self.heard_secrets.clone()));
            let state = self.ending.as_ref().or(self.was_up.then_some(&Answer::Up));
            if let Some(answer) = state {
                let _ = channel.send(answer);
            }
        }
        self.peers.push(Peer {
            channel,
            is_test,
            is_user: false,
            wants_farewell: false,
            checks: [0; 2],
            bridges: bridges.unwrap_or_default(),
        });
    }

    fn hear_peers(&mut self) {
        let mut index = 0;
        while let Some(peer) = self.peers.get_mut(index) {
            match peer.channel.try_receive() {
                Some(ToKeeper::Introduce) => {
                    peer.is_user = true;
                    if let Some(test) = peer.channel.take_fd() {
                        let bridges = peer.bridges.clone();
                        self.admit(Channel::new(test), Some(bridges));
                    }
                }
                Some(ToKeeper::Bridge) => {
                    if let Some(listener) = peer.channel.take_fd() {
                        // If it cannot be served it is closed, so the test's connections are refused.
                        let _ = peer.bridges.add(listener);
                    }
                }
                Some(ToKeeper::Check) => peer.checks[0] += 1,
                Some(ToKeeper::Heard) => self.farewell = None,
                Some(ToKeeper::Secrets(secrets)) => self.spread(secrets),
                Some(ToKeeper::End) => peer.wants_farewell = true,
                None => index += 1,
            }
        }
        for peer in self.peers.extract_if(.., |peer| peer.channel.is_closed()) {
            if !peer.is_test {
                peer.bridges.close();
            }
        }
    }

    /// What one test gives to a server, another can show. So all get to know each other's secrets.
    fn spread(&mut self, mut secrets: Vec<Secret>) {
        // What one reveals may still be another's secret.
        secrets.retain(|secret| !secret.is_revealed() && self.secrets.learn(secret));
        if !secrets.is_empty() {
            self.heard_secrets.extend(secrets.clone());
            self.body.iter().for_each(|body| drop(body.send(&ToHost::Secrets(secrets.clone()))));
            self.tell_tests(&Answer::Secrets(secrets));
        }
    }

    fn tell_tests(&self, answer: &Answer) {
        for peer in self.peers.iter().filter(|peer| peer.is_test) {
            let _ = peer.channel.send(answer);
        }
    }

    fn bid_farewell(&mut self) {
        for peer in self.peers.extract_if(.., |peer| peer.wants_farewell) {
            let _ = peer.channel.send(&self.farewell.take());
        }
    }

    fn read_output(&mut self) {
        // A pipe holds at most sixteen of these reads.
        for _ in 0..16 {
            let Some(pipe) = self.pipe.as_ref().filter(|it| sys::is_readable(it.as_fd())) else {
                return;
            };
            if let Ok(0) = self.output.read(pipe.as_fd()) {
                self.pipe = None;
            }
        }
    }

    fn shown_output(&mut self) -> String {
        self.read_output();
        let hidden = self.secrets.hide_in_end(self.output.bytes(), self.output.is_truncated());
        let lines = text::whole_lines(&hidden, self.output.is_truncated());
        lines
            .lines()
            .map(|line| format!("[{}] {}\n", self.set_up.function, text::printable(line)))
            .collect()
    }

    fn hear_warden(&mut self) {
        let outcome = loop {
            let Some((_, link)) = &mut self.warden else { return };
            match link.try_receive() {
                Some(ToRunner::Scratch(it)) => {
                    self.folders.extend([it.root(), it.side()].map(PathBuf::from))
                }
                Some(ToRunner::Secret(secret)) if secret.is_revealed() => {
                    _ = self.secrets.learn(&secret)
                }
                Some(ToRunner::Secret(secret)) => self.spread(vec![secret]),
                Some(ToRunner::SetUpRequest(SetUpRequest::Serve)) => {
                    (self.body, self.was_up) = (link.take_fd().map(Channel::new), true);
                    if let Some(body) = &self.body {
                        let _ = body.limit_sends(scaled(SEND_LIMIT));
                        let _ = body.send(&ToHost::Secrets(self.heard_secrets.clone()));
                    }
                    self.tell_tests(&Answer::Up);
                }
                Some(ToRunner::SetUpRequest(SetUpRequest::Need(other))) => {
                    let (run, asker) = (self.run, Some(self.set_up));
                    self.needs.extend(
                        link.take_fd().and_then(|fd| run.introduce(self.test, asker, other, fd)),
                    );
                }
                Some(ToRunner::Outcome(outcome)) => break Some(*outcome),
                None if link.is_closed() => break None,
                None => return,
            }
        };
        if let Some((warden, _)) = self.warden.take() {
            self.conclude(runner::release(self.set_up, warden, outcome, &self.folders));
        }
    }

    /// Passes on the body's answers. A test's check is answered only by one that began after it.
    fn hear_body(&mut self) {
        if let Some(offer) = self.body.as_mut().and_then(Channel::try_receive::<Offer>) {
            // Any secret in the offer's last lines has been sent before it.
            self.hear_peers();
            self.hear_warden();
            let is_first = !std::mem::replace(&mut self.has_shown_output, true);
            let mut output = if is_first { self.shown_output() } else { String::new() };
            for peer in &mut self.peers {
                for _ in 0..std::mem::take(&mut peer.checks[1]) {
                    let _ = peer
                        .channel
                        .send(&Answer::Sound(offer.clone().into(), std::mem::take(&mut output)));
                }
            }
            self.is_checking = false;
        }
        self.body.take_if(|body| body.is_closed());
        if let Some(body) = &self.body
            && !self.is_checking
            && self.peers.iter().any(|peer| peer.checks[0] > 0)
        {
            self.peers.iter_mut().for_each(|peer| peer.checks = [0, peer.checks[0]]);
            self.is_checking = body.send(&ToHost::Check).is_ok();
        }
    }

    /// Takes the next step towards the end, and says whether that was the last.
    fn wind_up(&mut self) -> bool {
        let is_past = |limit| self.unattended.is_some_and(|since| since.elapsed() >= scaled(limit));
        let (must_begin, is_late) = (is_past(UNATTENDED_START), is_past(UNATTENDED_LIMIT));
        // The set-ups that use this one end first.
        let is_used = self.peers.iter().any(|peer| peer.is_user) && !must_begin;
        let Some((warden, _)) = &self.warden else { return !is_used };
        if !is_used {
            self.body = None;
        }
        if (is_late || !(self.was_up || is_used))
            && !std::mem::replace(&mut self.is_interrupted, true)
        {
            sys::kill_child(warden.pid(), libc::SIGTERM);
        }
        false
    }

    fn conclude(&mut self, outcome: Outcome) {
        // For their secrets.
        self.hear_peers();
        let name = self.set_up.function;
        let Some((verdict, time)) = outcome.failures.first().map(|it| (it.verdict(), it.time()))
        else {
            let notes = report::file_notes(self.set_up, &outcome);
            let text = outcome
                .kept
                .as_ref()
                .map(|_| format!("the shared set-up `{name}` has ended{notes}\n"));
            let skipped =
                outcome.skipped.map(|why| Answer::Skipped(self.secrets.hide(&why).into()));
            return self.announce(
                skipped.unwrap_or(Answer::Ended),
                Farewell { text: text.unwrap_or_default(), has_failed: false },
            );
        };
        if self.is_interrupted && outcome.failures.len() == 1 && outcome.endings.is_empty() {
            // One that was still starting has no teardown to speak of.
            let text = self.was_up.then(|| {
                format!("warning: the teardown of the shared set-up `{name}` was cut short, so it is unchecked\n")
            });
            return self.announce(
                Answer::Ended,
                Farewell { text: text.unwrap_or_default(), has_failed: false },
            );
        }
        let report =
            report::render_causes(self.set_up, &outcome, &self.secrets).replace('\n', "\n  ");
        let output = self.shown_output();
        let when = if self.was_up { " after it was up" } else { "" };
        let failure =
            Error::new(verdict, format!("the shared set-up `{name}` failed{when}:\n  {report}"));
        let farewell = Farewell { text: format!("\n{output}error: {failure}\n"), has_failed: true };
        self.announce(Answer::Failed(failure.seen_at(time), output), farewell);
    }

    fn announce(&mut self, answer: Answer, farewell: Farewell) {
        self.tell_tests(&answer);
        // Its ports may be somebody else's from now on.
        self.peers.iter().for_each(|peer| peer.bridges.close());
        self.needs.clear();
        (self.body, self.ending, self.farewell) = (None, Some(answer), Some(farewell));
    }
}
