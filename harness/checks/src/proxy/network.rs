//! All the proxies and partitions of a test, since each partition applies to every proxy.

use std::sync::{Arc, Mutex, MutexGuard};

use harness_base::lock;
use harness_core::scenario::Scenario;

use super::sides::Sides;
use super::switch::Control;

#[derive(Default)]
pub(super) struct Network {
    /// Each with its port, and the port at which its connections end up.
    pub(super) proxies: Vec<(Arc<Control>, u16, u16)>,
    pub(super) partitions: Vec<Arc<Sides>>,
}

impl Network {
    pub(super) fn of(scenario: &Scenario) -> MutexGuard<'_, Self> {
        lock(scenario.extension::<Mutex<Self>>())
    }

    pub(super) fn controls(&self) -> Vec<Arc<Control>> {
        self.proxies.iter().map(|(control, ..)| control.clone()).collect()
    }

    /// Where a connection to `port` ends up.
    pub(super) fn server_behind(&self, port: u16) -> u16 {
        self.proxies.iter().find(|(_, known, _)| *known == port).map_or(port, |it| it.2)
    }
}
