//! Hears from the warden that time has passed while a delay was pending.

use std::io;
use std::os::fd::OwnedFd;

use harness_base::runtime;
use harness_core::scenario::Scenario;
use tokio::net::UnixStream;

/// Returns the warden's end of the bell.
pub(super) fn listen(scenario: &Scenario) -> io::Result<OwnedFd> {
    let (_core, scenario) = (runtime::core().enter(), scenario.clone());
    let (ours, theirs) = UnixStream::pair()?;
    runtime::spawn(async move {
        while ours.readable().await.is_ok() {
            match ours.try_read(&mut [0; 64]) {
                Ok(1..) => scenario.ring_alarms(),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
    });
    Ok(theirs.into_std()?.into())
}
