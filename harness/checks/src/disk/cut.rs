//! A power cut, and what it has lost.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use harness_base::evidence::{Event, Span, SpanKind, Topic};
use harness_base::protocol::observe::disk::ToDisk;
use harness_base::{At, BoxFuture, Caller, Error, OnDrop, Result, debug, runtime, text};
use harness_core::process::command::Outage;
use harness_core::rng;
use harness_sys as sys;

use super::log::DiskLog;
use crate::unawaited::fail_if_dropped;

/// The future of [`Disk::power_cut`](super::Disk::power_cut). Once it has begun, the cut runs to
/// its end even if this is dropped. To drop it without awaiting it fails the test.
#[must_use = "the power is not cut until this is awaited"]
pub struct PowerCut {
    log: Arc<DiskLog>,
    caller: Caller,
    seed: Option<u64>,
    unawaited: Option<OnDrop>,
    begun: Option<BoxFuture<'static, Result<Losses, Error>>>,
}

/// What a power cut has dropped. It displays as its [lines](Self::lines), or as `nothing`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Losses(pub(super) Vec<String>);

impl PowerCut {
    pub(super) fn new(log: Arc<DiskLog>, caller: Caller) -> Self {
        let unawaited = Some(fail_if_dropped(log.scenario(), "power_cut", caller));
        Self { log, caller, seed: None, unawaited, begun: None }
    }

    /// Keeps a part of what is unsynced, as a real disk may. The test's seed chooses which.
    ///
    /// Each of these outcomes has a chance of at least one in five, if such changes are unsynced:
    ///
    /// - Every change of names is kept, and no data.
    /// - Every change of names is kept, and each file has its new length with zeros for the new data.
    /// - All is kept but one overwritten page of 4 KiB, of one file.
    ///
    /// Otherwise it is a mix. Any of the changes of names can be kept, with the earlier ones that it needs.
    /// Each file is left as it was after any of its unsynced writes, or before them all. It can have a later
    /// length than that, or be cut at a boundary of 4 KiB within what was appended.
    ///
    /// The same seed makes the same choices if the programs have done the same. Of a file with over 32
    /// unsynced writes, only 16 to 32 versions are remembered, and of a mapped one only the first and the last.
    pub fn keep_some(self) -> Self {
        self.keep_some_for("")
    }

    /// The same with a stream of numbers that only cuts for this `purpose` take from.
    #[doc(hidden)]
    pub fn keep_some_for(mut self, purpose: &str) -> Self {
        let name = self.log.shown_folder() + purpose;
        self.seed = Some(rng::stream(self.log.scenario(), &format!("disk {name}")).below(u64::MAX));
        self
    }
}

impl Future for PowerCut {
    type Output = Result<Losses, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { log, caller, seed, unawaited, begun } = &mut *self;
        if let Some(unawaited) = unawaited.take() {
            unawaited.cancel();
        }
        begun.get_or_insert_with(|| begin(log.clone(), *seed, *caller)).as_mut().poll(context)
    }
}

fn begin(
    log: Arc<DiskLog>,
    seed: Option<u64>,
    caller: Caller,
) -> BoxFuture<'static, Result<Losses, Error>> {
    runtime::boxed(async move {
        let (scenario, folder) = (log.scenario().clone(), log.shown_folder());
        let refusal = match sys::cannot_observe() {
            None if log.reporter.is_closed() => Some("the disk has been finished"),
            why => why,
        };
        if let Some(why) = refusal {
            return Err(
                Error::refused(format!("cannot cut the power of {folder}: {why}")).at(caller)
            );
        }
        let _waiting = scenario.waiting(&format!("the power cut of {folder}"), caller);
        scenario.note_action();
        log.note_cut(seed.is_some());
        // In a task, so that no program is dead while the folder still has what is unsynced.
        let probing = scenario.probing();
        let cut = async move { scenario.on_behalf_of(probing, cut(&log, seed)).await };
        let cut = runtime::core().run(cut).await;
        cut.map_err(|error| Error::internal(error.to_string())).at(caller)?.at(caller)
    })
}

async fn cut(log: &DiskLog, seed: Option<u64>) -> Result<Losses, Error> {
    let _turn = log.turn.lock().await;
    let scenario = log.scenario();
    let (outage, began) = (Outage::begin(scenario, log.number).await, sys::now());
    log.send(ToDisk::Kill(outage.bystanders()));
    let dark = outage.until_dark().await;
    log.send(ToDisk::RollBack(seed));
    scenario.warden_is_done().await;
    dark?;
    let losses = log.take_losses()?;
    let lost = match &losses.0[..] {
        [first, rest @ ..] if !rest.is_empty() => {
            format!("{first}, and {}", text::count(rest.len(), "more thing"))
        }
        _ => losses.to_string(),
    };
    let text = format!("power cut of {}", log.shown_folder());
    let span = Span::new(SpanKind::Fault, "disk", &text).of_instance(log.number);
    scenario.begin_span("disk", span.since(began).until(sys::now()));
    let event = Event::new("disk", &format!("{text}: lost {lost}"));
    scenario.log(
        event.of_instance(log.number).about(Topic::Fault).named("cut").since(began).dated(began),
    );
    Ok(losses)
}

debug!(PowerCut, |it| [("folder", it.log.folder), ("keeps_some", it.seed.is_some())]);

impl Losses {
    /// One for each file that has lost data, and then one for each lost change of a name or a mode.
    ///
    /// Paths have their placeholders, such as `[dir]`. After 100 lines, the last one counts the rest.
    pub fn lines(&self) -> &[String] {
        &self.0
    }

    /// Whether the folder is just as the programs have left it.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() { f.write_str("nothing") } else { f.write_str(&self.0.join("\n")) }
    }
}
