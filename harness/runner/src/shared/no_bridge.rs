//! Stands in for `bridge` while no test can be isolated, and so every test reaches a set-up directly.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use harness_core::scenario::Scenario;
use harness_sys::Channel;

pub(super) fn addresses(_: &Scenario) -> Vec<SocketAddr> {
    Vec::new()
}

pub(super) fn open(_: &Scenario, _: &[SocketAddr], _: &Channel) -> Result<(), String> {
    Ok(())
}

#[derive(Clone, Default)]
pub(super) struct Bridges;

impl Bridges {
    pub(super) fn add(&self, _: OwnedFd) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn close(&self) {}
}
