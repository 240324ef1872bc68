//! macOS has no namespaces, so it refuses to isolate a test.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::{BeforeMain, Pid, Proc, Refusal, Start};

pub fn start_isolated(_: BeforeMain) -> Result<Start<Inside>, Refusal> {
    let cause = "macOS has none; run the test on Linux, as in a virtual machine";
    Err(Refusal::without_cure("cannot make namespaces".into(), cause))
}

pub enum Inside {}

impl Inside {
    pub fn furnish(self, _in_use: &[PathBuf]) -> Result<(), Refusal> {
        match self {}
    }
}

pub fn open_network() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn loopback_listeners(_members: &[Proc]) -> Vec<SocketAddr> {
    Vec::new()
}

pub fn pass_on_capabilities(_is_passed: bool) {}

pub enum Outsider {}

impl Outsider {
    pub fn of(_pid: Pid) -> Option<Self> {
        None
    }

    pub fn is_stopped(&self) -> bool {
        match *self {}
    }
}

pub fn cover(_target: &std::path::Path, _source: &std::path::Path) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

pub fn make_extensible(_folder: &std::path::Path) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
