//! Decides, before `main`, what this run of the test binary is for.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use harness_base::protocol::shared::KeeperSpec;
use harness_base::protocol::{Role, Setup};
use harness_base::{Test, lock};
#[cfg(feature = "isolated")]
use harness_network::wire;
use harness_sys::{self as sys, Channel};
use harness_warden as warden;

/// What a body carries through `main` and libtest to its test, and its real stdout.
static BODY: Mutex<Option<(Channel, Setup, Option<OwnedFd>)>> = Mutex::new(None);

/// What a keeper carries there, with its socket.
static KEEPER: Mutex<Option<(KeeperSpec, OwnedFd)>> = Mutex::new(None);

/// Only its address matters: the places of shared set-ups are measured from it.
static ORIGIN: Test = Test::PLAIN;

sys::constructor!(assume);

/// Returns only in a process that should go on to `main`: the runner, a body or a keeper.
fn assume(early: sys::BeforeMain) {
    match sys::given_role(early) {
        None => {
            #[cfg(feature = "rng")]
            super::runner::seeds::shards::answer_nextest();
            #[cfg(feature = "shared")]
            super::shared::nextest::attend();
        }
        Some((Role::Warden, runner)) => {
            let (setup, link) = warden::run(early, Channel::new(runner), wire);
            let role = Role::Body(setup.clone());
            #[cfg(feature = "isolated")]
            if setup.spec.isolated {
                // In case the body has to be executed.
                sys::pass_on_capabilities(true);
            }
            sys::prepare_main(early, setup.root.id.pid, &setup.spec.entry, &role, &link);
            become_body(link, *setup);
        }
        Some((Role::Body(setup), link)) => become_body(Channel::new(link), *setup),
        Some((Role::Keeper(spec), socket)) => {
            // Out of reach of the signals that end one test's process group.
            if sys::lead_new_session().is_err() {
                sys::exit_now(1);
            }
            sys::set_name("harness-keeper");
            *lock(&KEEPER) = Some((spec, socket));
        }
    }
}

fn become_body(link: Channel, setup: Setup) {
    sys::set_name("harness-body");
    crate::body::adopt_environment(&setup);
    #[cfg(feature = "isolated")]
    let link = if setup.spec.isolated { take_line_for_wiring(link) } else { link };
    *lock(&BODY) = Some((link, setup, mute_stdout().ok()));
}

/// The warden's first message to an isolated test has the link over which its network will come.
#[cfg(feature = "isolated")]
fn take_line_for_wiring(mut link: Channel) -> Channel {
    sys::pass_on_capabilities(false);
    if let Some(line) = link.receive::<()>(None).and_then(|()| link.take_fd()) {
        harness_network::expect_wiring(Channel::new(line));
    }
    link
}

/// No test is isolated.
#[cfg(not(feature = "isolated"))]
fn wire(_: &harness_base::Scratch, _: &Channel) {}

/// Hides libtest's "running 1 test", and returns the real stdout.
fn mute_stdout() -> io::Result<OwnedFd> {
    let stdout = io::stdout().as_fd().try_clone_to_owned()?;
    sys::redirect(1, File::options().write(true).open("/dev/null")?.as_fd())?;
    Ok(stdout)
}

/// If this process is a test's body, what it was given, with stdout restored.
pub(crate) fn take_body() -> Option<(Channel, Setup)> {
    let (link, setup, stdout) = lock(&BODY).take()?;
    let _ = io::stdout().flush();
    stdout.inspect(|stdout| drop(sys::redirect(1, stdout.as_fd())));
    Some((link, setup))
}

/// If this process is a keeper, what it is to keep, and its socket.
#[cfg(feature = "shared")]
pub(crate) fn take_keeper() -> Option<(KeeperSpec, OwnedFd)> {
    lock(&KEEPER).take()
}

/// Whether this process has been started for one test, and is no runner. A body has the test's name.
pub(crate) fn given_test() -> Option<String> {
    let body = lock(&BODY).as_ref().map(|(_, setup, _)| setup.spec.test.clone());
    body.or_else(|| lock(&KEEPER).as_ref().map(|_| String::new()))
}

/// How one of our processes tells another which shared set-up it means.
#[cfg(feature = "shared")]
pub(crate) fn offset_of(set_up: &'static Test) -> isize {
    sys::distance(&ORIGIN, set_up)
}

pub(crate) fn set_up_at(offset: isize) -> &'static Test {
    sys::at_distance(&ORIGIN, offset)
}
