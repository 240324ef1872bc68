//! A host and perhaps a port, as a test writes them.

use std::net::{IpAddr, SocketAddr};

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

#[derive(Clone, PartialEq)]
pub(crate) struct Target {
    /// An address in its usual form, a name in lower case, `*.` and such a name, or `*`.
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) transport: Option<Transport>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transport {
    Tcp,
    Udp,
}

impl Target {
    /// Like [`parse`](Self::parse), but `/tcp` or `/udp` may follow.
    pub(crate) fn parse_with_transport(text: &str) -> Result<Self, &'static str> {
        let (text, transport) = match text.rsplit_once('/') {
            Some((rest, "tcp")) => (rest, Some(Transport::Tcp)),
            Some((rest, "udp")) => (rest, Some(Transport::Udp)),
            _ => (text, None),
        };
        Ok(Self { transport, ..Self::parse(text)? })
    }

    /// The error says what is wrong with it.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        const BAD_PORT: &str = "a port is a number from 1 to 65535";
        if text.contains('/') {
            return Err("give a host and perhaps a port, with no scheme or path");
        } else if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(Self {
                host: address.to_canonical().to_string(),
                port: None,
                transport: None,
            });
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) => {
                (host, Some(port.parse().ok().filter(|it| *it > 0).ok_or(BAD_PORT)?))
            }
            None => (text, None),
        };
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(Self {
                host: address.ip().to_canonical().to_string(),
                port,
                transport: None,
            });
        }
        let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        if host != "*" {
            check_name(host.strip_prefix("*.").unwrap_or(&host))?;
        }
        Ok(Self { host, port, transport: None })
    }

    pub(crate) fn has_host(&self, host: &str) -> bool {
        match self.host.strip_prefix('*') {
            Some(end) => host.ends_with(end),
            None => self.host == host,
        }
    }
}

/// Says what is wrong with a name that DNS cannot carry, or that a resolver would take for an address.
pub(super) fn check_name(name: &str) -> Result<(), &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !name.bytes().all(is_allowed) {
        Err("a name has only ASCII letters, digits, `-`, `_` and dots")
    } else if name.len() > MAX_NAME
        || name.split('.').any(|it| it.is_empty() || it.len() > MAX_LABEL)
    {
        Err("a name has at most 253 characters, and from 1 to 63 between its dots")
    } else if name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        Err("programs take a name with only digits for an address")
    } else {
        Ok(())
    }
}
