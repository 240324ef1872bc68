//! One attempt to reach the outside, and how it reads.

use std::fmt;

use harness_base::Error;

use crate::names::{Target, Transport};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Attempt {
    /// A name in lower case, or an address.
    pub(super) host: String,
    /// The host that made it, unless that is the test's own.
    pub(super) from: Option<String>,
    pub(super) way: Way,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Way {
    Tcp(u16),
    Udp(u16),
    Ping,
    /// Of the way to connect.
    LookUp,
    /// Of something else, such as `SRV`.
    Query(String),
}

impl Attempt {
    fn port(&self) -> Option<u16> {
        match self.way {
            Way::Tcp(port) | Way::Udp(port) => Some(port),
            _ => None,
        }
    }

    fn transport(&self) -> Option<Transport> {
        match self.way {
            Way::Tcp(_) => Some(Transport::Tcp),
            Way::Udp(_) => Some(Transport::Udp),
            _ => None,
        }
    }

    pub(super) fn is_look_up(&self) -> bool {
        matches!(self.way, Way::LookUp | Way::Query(_))
    }

    /// Whether this is the look-up that has led to `other`.
    pub(super) fn has_led_to(&self, other: &Self) -> bool {
        self.way == Way::LookUp
            && !other.is_look_up()
            && (&self.host, &self.from) == (&other.host, &other.from)
    }

    pub(super) fn is_on(&self, target: &Target) -> bool {
        target.has_host(&self.host)
            && (target.port.is_none() || target.port == self.port())
            && (target.transport.is_none() || target.transport == self.transport())
    }

    /// A look-up has no port, so `*:123` would allow every one if a wildcard were enough.
    pub(super) fn is_allowed_by(&self, target: &Target) -> bool {
        self.is_on(target) || (self.way == Way::LookUp && target.host == self.host)
    }

    /// The host, with the port if there is one.
    fn target(&self) -> String {
        match self.port() {
            Some(port) if self.host.contains(':') => format!("[{}]:{port}", self.host),
            Some(port) => format!("{}:{port}", self.host),
            None => self.host.clone(),
        }
    }

    /// `asker` is the program that has looked the name up, or empty.
    pub(super) fn failure(&self, asker: &str) -> Error {
        let target = self.target();
        let action = match &self.way {
            Way::Tcp(_) => format!("connect to {target}"),
            Way::Udp(_) => format!("send a datagram to {target}"),
            Way::Ping => format!("ping {target}"),
            Way::LookUp => format!("look up {target}"),
            Way::Query(kind) => format!("look up {target} ({kind})"),
        };
        let mut help = format!(
            "if that is meant, call `s.outside()?.allow({target:?})`, or `expect` to insist on it"
        );
        if matches!(self.way, Way::Tcp(_) | Way::LookUp) && !self.host.contains(':') {
            let is_usual = self.way == Way::Tcp(80) || self.way == Way::Tcp(443);
            let name = if is_usual { &self.host } else { &target };
            help +=
                &format!(";\nto have a fake answer HTTP there, call `service.serve_as({name:?})?`");
            if self.way == Way::Tcp(443) {
                help += ", with the feature `tls`";
            }
        }
        Error::violated(format!("something tried to {action}, which is outside the test"))
            .note("from host", self.from.as_deref().unwrap_or_default())
            .note("asked by", asker)
            .note("help", help)
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.target())?;
        match &self.way {
            Way::Tcp(_) => {}
            Way::Udp(_) => f.write_str(" (udp)")?,
            Way::Ping => f.write_str(" (ping)")?,
            Way::LookUp => f.write_str(" (look-up)")?,
            Way::Query(kind) => write!(f, " ({kind} look-up)")?,
        }
        self.from.iter().try_for_each(|host| write!(f, " from {host}"))
    }
}
