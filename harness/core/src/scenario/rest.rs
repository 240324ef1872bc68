//! Letting processes finish what they are in the middle of. Reaching a limit here is no error.

use std::time::{Duration, Instant};

use harness_base::{FAST, poll_until, runtime, scaled};
use harness_sys::{self as sys, Activity, Proc};

/// The CPU time, in 10 ms ticks, that a busy program is given to come to rest; and the real time.
pub(crate) const BRIEF_WORK: u64 = 3;
const REST_LIMIT: Duration = Duration::from_secs(2);
/// The real time, if a loaded machine has not let the whole tree have that CPU time by then.
const STARVED_LIMIT: Duration = Duration::from_secs(20);

/// Waits until all threads of the processes that `members` gives are asleep or gone, or have used the CPU
/// time that `allowance` gives, in 10 ms ticks. Returns whether all were asleep in the end.
pub(crate) fn until_at_rest<'a>(
    members: impl FnMut() -> Vec<Proc> + Send + 'a,
    allowance: impl Fn() -> u64 + Send + Sync + 'a,
) -> impl Future<Output = bool> + Send + 'a {
    wait(Box::new(members), Box::new(allowance))
}

async fn wait(
    mut members: Box<dyn FnMut() -> Vec<Proc> + Send + '_>,
    allowance: Box<dyn Fn() -> u64 + Send + Sync + '_>,
) -> bool {
    let (mut work, began, mut is_asleep) = (Activity::default(), Instant::now(), false);
    let rest = poll_until!(FAST / 2, {
        let (members, ticks) = (sys::scan_for_work(&mut members), allowance());
        is_asleep = members.iter().all(|row| row.busy.is_none());
        let is_over = !work.goes_on(&members, ticks) || work.keeps_forking();
        (is_over || (began.elapsed() >= scaled(REST_LIMIT) && work.used(&members) >= ticks))
            .then_some(())
    });
    runtime::timeout(scaled(STARVED_LIMIT), rest).await;
    is_asleep
}

/// The same for brief work, such as the rest of a line or of a screen.
pub fn after_brief_work<'a>(
    members: impl FnMut() -> Vec<Proc> + Send + 'a,
) -> impl Future<Output = bool> + Send + 'a {
    wait(Box::new(members), Box::new(|| BRIEF_WORK))
}
