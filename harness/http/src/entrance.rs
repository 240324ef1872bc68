//! The places where a service listens.

use std::net::{SocketAddr, TcpListener};
use std::{fmt, io};

pub(super) enum Entrance {
    Own(SocketAddr),
    /// A port of a name that it is served under.
    #[cfg(feature = "isolated")]
    Named(harness_network::ServedPort),
}

impl Entrance {
    pub(super) fn bind(&self) -> io::Result<TcpListener> {
        match self {
            Self::Own(address) => TcpListener::bind(address),
            #[cfg(feature = "isolated")]
            Self::Named(port) => port.bind(),
        }
    }

    /// `host:port`, as a tunnel's target is written.
    pub(super) fn served_as(&self) -> Option<String> {
        (!matches!(self, Self::Own(_))).then(|| self.to_string())
    }
}

impl fmt::Display for Entrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(address) => address.fmt(f),
            #[cfg(feature = "isolated")]
            Self::Named(port) => f.write_str(port.target()),
        }
    }
}
