//! Letting processes finish what they are in the middle of. Reaching a limit here is no error.

use std::time::{Duration, Instant};

use crate::base::{FAST, poll_until, runtime, scaled};
use crate::sys::{self, Activity, Proc};

/// The CPU time, in 10 ms ticks, that a busy program is given to come to rest; and the real time.
pub(crate) const BRIEF_WORK: u64 = 3;
const REST_LIMIT: Duration = Duration::from_secs(2);
/// The real time, if a loaded machine has not let the whole tree have that CPU time by then.
const STARVED_LIMIT: Duration = Duration::from_secs(20);

/// Waits until the processes that `scan` gives are asleep or gone, or have used the CPU time that it
/// gives, in 10 ms ticks.
pub(crate) async fn until_at_rest(mut scan: impl FnMut() -> (Vec<Proc>, u64)) {
    let (mut work, began) = (Activity::default(), Instant::now());
    let rest = poll_until!(FAST / 2, {
        let (members, ticks) = scan();
        let is_over = !work.goes_on(&members, ticks) || work.keeps_forking();
        (is_over || (began.elapsed() >= scaled(REST_LIMIT) && work.used(&members) >= ticks))
            .then_some(())
    });
    runtime::timeout(scaled(STARVED_LIMIT), rest).await;
}

/// The same for brief work on any of their threads, such as the rest of a line or of a screen.
/// Returns whether all were asleep in the end.
pub(crate) async fn until_threads_rest(mut members: impl FnMut() -> Vec<Proc>) -> bool {
    let mut is_asleep = false;
    until_at_rest(|| {
        let members = sys::scan_for_work(&mut members);
        is_asleep = members.iter().all(|row| row.busy.is_none());
        (members, BRIEF_WORK)
    })
    .await;
    is_asleep
}
