//! What names mean in an isolated test.
//!
//! `files` leads every resolver to `server`, which reads queries with `dns` and finds the answers in
//! [`Names`]. Even a name outside gets an address of its own, so that a connection shows its name.

mod dns;
mod files;
mod reverse;
mod server;
mod target;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::sync::Mutex;

use harness_base::{Error, Result, VecMap, VecSet, lock, secret};
use harness_core::scenario::Scenario;

use dns::{Answer, Question};
use files::Files;
pub(crate) use server::{Asker, NameServer};
pub(crate) use target::{Target, Transport};

/// The address of the test's own host. The other hosts share its prefix.
pub(crate) const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 213, 0, 1);
pub(crate) const HOST_PREFIX: u8 = 16;
/// It is in a range that is set aside for tests (RFC 2544), from which names get their addresses too.
pub(crate) const NAME_SERVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(198, 18, 0, 1), 53);
const NAME_PREFIX: u8 = 15;
/// Names' addresses are all as long as this, so that a program's columns do not depend on which it was given.
const FIRST_NAME_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 100, 100);
const NAMES_IN_A_ROW: u32 = 150;
/// The first 96 bits of each host's IPv6 address. It has one only so that its strays can be sent.
const IPV6_PREFIX: u128 = 0xfd0a_00d5 << 96;
/// A resolver that is given no domain to search takes the machine's. Nothing is in this one.
const SEARCH_DOMAIN: &str = "isolated.invalid";
const MAX_NAMES: usize = 10_000;

pub(crate) struct Names {
    book: Mutex<Book>,
    pub(crate) files: Files,
}

#[derive(Default)]
struct Book {
    entries: VecMap<String, Entry>,
    names: VecMap<Ipv4Addr, String>,
    served: VecSet<SocketAddrV4>,
}

#[derive(Clone, Copy)]
struct Entry {
    address: Ipv4Addr,
    owner: Owner,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// It is the machine's own name, which gives way to any other owner.
    Machine,
    Host,
    Fake,
    Outside,
}

/// A query about something outside the test.
pub(crate) struct LookUp {
    /// A name, or the address whose name is wanted.
    pub(crate) host: String,
    /// What is wanted, such as `SRV` or `reverse`, unless that is the way to connect.
    pub(crate) kind: Option<String>,
    /// The address that the name has been given, if it had none before.
    pub(crate) new_address: Option<Ipv4Addr>,
}

struct Resolution {
    answer: Answer,
    outside: Option<LookUp>,
}

pub(crate) fn ipv6_of(host: Ipv4Addr) -> Ipv6Addr {
    (IPV6_PREFIX | u128::from(host.to_bits())).into()
}

/// The IPv4 address that stands for the same host, if there is one.
fn ipv4_of(address: IpAddr) -> Option<Ipv4Addr> {
    match address.to_canonical() {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(address) => u32::try_from(address.to_bits() ^ IPV6_PREFIX).ok().map(Into::into),
    }
}

fn shares_prefix(address: Ipv4Addr, other: Ipv4Addr, prefix: u8) -> bool {
    (address.to_bits() ^ other.to_bits()).leading_zeros() >= prefix.into()
}

/// Whether a packet for `address` is meant for this machine or its neighbours, on any network.
pub(crate) fn stays_near(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_for_neighbours = match address {
        IpAddr::V4(address) => {
            address.is_broadcast()
                || address.to_bits() == OWN_ADDRESS.to_bits() | u32::MAX >> HOST_PREFIX
        }
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_for_neighbours || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}

fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost") || files::LOOPBACK_NAMES.contains(&name)
}

/// Leads every resolver to our server, with files that are put into `folder`.
pub(crate) fn cover_files(folder: &Path) -> io::Result<()> {
    Files::of(folder)?.install()
}

impl Names {
    /// `folder` has the files that [cover](cover_files) the machine's.
    pub(crate) fn new(folder: &Path) -> io::Result<Self> {
        let (files, mut book) = (Files::of(folder)?, Book::default());
        for name in files.machine_names().iter().rev() {
            book.enter(name, Entry { address: OWN_ADDRESS, owner: Owner::Machine });
        }
        Ok(Self { book: Mutex::new(book), files })
    }

    pub(crate) fn add_host(&self, name: &str, address: Ipv4Addr) -> Result<(), Error> {
        let refuse = |why: &str| Error::refused(format!("cannot make the host {name:?}: {why}"));
        let (name, book) = (name.to_ascii_lowercase(), &mut *lock(&self.book));
        target::check_name(&name).map_err(refuse)?;
        match book.owner(&name) {
            _ if is_localhost(&name) => return Err(refuse("that name is every host's own")),
            Some(Owner::Host) => return Err(refuse("there is one of that name already")),
            Some(Owner::Fake) => return Err(refuse("a service has that name, through `serve_as`")),
            Some(Owner::Machine) => {
                self.files.forget_machine().map_err(|it| refuse(&it.to_string()))?
            }
            Some(Owner::Outside) | None => {}
        }
        book.enter(&name, Entry { address, owner: Owner::Host });
        Ok(())
    }

    /// Gives these ports of a name or an address to a fake, or says why it cannot.
    pub(crate) fn add_served(&self, host: &str, ports: &[u16]) -> Result<Ipv4Addr, String> {
        let book = &mut *lock(&self.book);
        let address = match (host.parse::<IpAddr>(), book.owner(host)) {
            (Ok(IpAddr::V6(_)), _) => {
                return Err("only a name or an IPv4 address can be served".into());
            }
            (Ok(IpAddr::V4(address)), _) if !is_reserved(address) => address,
            (Ok(_), _) => return Err("that address is part of the test's own network".into()),
            _ if host.contains('*') => return Err("each name needs a call of its own".into()),
            _ if is_localhost(host) => return Err("that name is every host's own".into()),
            (_, Some(Owner::Host)) => return Err("that is the name of a host".into()),
            (_, Some(Owner::Machine)) => {
                self.files.forget_machine().map_err(|error| error.to_string())?;
                book.next_address()
            }
            (_, Some(_)) => book.entries.get(host).expect("it has an owner").address,
            (_, None) => book.next_address(),
        };
        for &port in ports {
            if book.served.contains(&SocketAddrV4::new(address, port)) {
                return Err(format!("its port {port} is served already"));
            }
        }
        for &port in ports {
            book.served.insert(SocketAddrV4::new(address, port));
        }
        book.enter(host, Entry { address, owner: Owner::Fake });
        Ok(address)
    }

    pub(crate) fn owner(&self, name: &str) -> Option<Owner> {
        lock(&self.book).owner(name)
    }

    pub(crate) fn is_served(&self, address: SocketAddr) -> bool {
        matches!(address, SocketAddr::V4(address) if lock(&self.book).served.contains(&address))
    }

    /// The name that has this address, or else the address itself.
    pub(crate) fn name_of(&self, address: IpAddr) -> String {
        let name = ipv4_of(address).and_then(|it| lock(&self.book).names.get(&it).cloned());
        name.unwrap_or_else(|| address.to_string())
    }

    /// The name of the host at this address, unless that is the test's own.
    pub(crate) fn other_host_at(&self, address: IpAddr) -> Option<String> {
        let address = ipv4_of(address).filter(|it| *it != OWN_ADDRESS)?;
        lock(&self.book).names.get(&address).cloned()
    }

    fn resolve(&self, question: &Question) -> Resolution {
        let (name, book) = (question.name.to_ascii_lowercase(), &mut *lock(&self.book));
        let inside = |answer| Resolution { answer, outside: None };
        let answer_with = |address: IpAddr| match (question.kind, address) {
            (dns::A | dns::ANY, IpAddr::V4(_)) | (dns::AAAA, IpAddr::V6(_)) => {
                Answer::Address(address)
            }
            _ => Answer::Empty,
        };
        if name.strip_suffix(SEARCH_DOMAIN).is_some_and(|rest| rest.ends_with('.')) {
            return inside(Answer::NoSuchName);
        } else if is_localhost(&name) && question.kind == dns::AAAA {
            return inside(answer_with(Ipv6Addr::LOCALHOST.into()));
        } else if is_localhost(&name) {
            return inside(answer_with(Ipv4Addr::LOCALHOST.into()));
        } else if let Some(address) = reverse::address_in(&name) {
            return book.resolve_reverse(address, question.kind);
        } else if book.is_inside(&name) {
            let entry = book.entries.get(&name).filter(|entry| entry.owner != Owner::Outside);
            return inside(entry.map_or(Answer::NoSuchName, |it| answer_with(it.address.into())));
        }
        keep_secrets_in_lower_case(&question.name);
        let is_for_address = dns::FOR_CONNECTING.contains(&question.kind);
        let is_new = book.owner(&name).is_none();
        let address = is_for_address.then(|| book.outside_address(&name)).flatten();
        let kind = (!is_for_address).then(|| dns::kind_name(question.kind));
        Resolution {
            answer: address.map_or(Answer::Empty, |address| answer_with(address.into())),
            outside: Some(LookUp { host: name, kind, new_address: address.filter(|_| is_new) }),
        }
    }
}

/// Has the address that `name` was given read `[host:name]`, since it depends on the order of look-ups.
pub(crate) fn add_placeholder(scenario: &Scenario, address: Ipv4Addr, name: &str) {
    let mut placeholders = scenario.placeholders();
    // A part of the name may be a secret, or may vary too.
    let name = placeholders.apply(name);
    placeholders.address(address, &format!("host:{name}"));
}

/// A name is shown in lower case, in which a secret that is part of it would not be recognised.
fn keep_secrets_in_lower_case(name: &str) {
    let has_secret = |text: &str| secret::hide(text) != text;
    for part in name.split('.').chain([name]) {
        if has_secret(part) && !has_secret(&part.to_ascii_lowercase()) {
            secret::declare(&part.to_ascii_lowercase(), true);
        }
    }
}

/// Whether the test's network has a use of its own for `address`.
fn is_reserved(address: Ipv4Addr) -> bool {
    stays_near(address.into())
        || shares_prefix(address, OWN_ADDRESS, HOST_PREFIX)
        || shares_prefix(address, *NAME_SERVER.ip(), NAME_PREFIX)
}

impl Book {
    fn owner(&self, name: &str) -> Option<Owner> {
        self.entries.get(name).map(|entry| entry.owner)
    }

    fn enter(&mut self, name: &str, entry: Entry) {
        self.entries.insert(name.into(), entry);
        self.names.insert(entry.address, name.into());
    }

    /// One that nothing has yet, since `names` grows with each address that is given out.
    fn next_address(&self) -> Ipv4Addr {
        let taken = self.names.len() as u32;
        let (row, column) = (taken / NAMES_IN_A_ROW, taken % NAMES_IN_A_ROW);
        (FIRST_NAME_ADDRESS.to_bits() + (row << 8) + column).into()
    }

    /// `None` once too many have been given out.
    fn outside_address(&mut self, name: &str) -> Option<Ipv4Addr> {
        if !self.entries.contains_key(name) && self.entries.len() < MAX_NAMES {
            self.enter(name, Entry { address: self.next_address(), owner: Owner::Outside });
        }
        Some(self.entries.get(name)?.address)
    }

    /// Whether it is one of the test's names, or stands for a property of one, as `_http._tcp.name` does.
    fn is_inside(&self, mut name: &str) -> bool {
        loop {
            if self.owner(name).is_some_and(|owner| owner != Owner::Outside) {
                return true;
            }
            match name.split_once('.') {
                Some((label, rest)) if label.starts_with('_') => name = rest,
                _ => return false,
            }
        }
    }

    fn resolve_reverse(&self, address: IpAddr, kind: u16) -> Resolution {
        let ipv4 = ipv4_of(address);
        let known = ipv4.and_then(|address| self.names.get(&address));
        let name = if address.is_loopback() { Some("localhost") } else { known.map(|it| &**it) };
        let answer = match name.filter(|name| target::check_name(name).is_ok()) {
            Some(name) if kind == dns::PTR => Answer::Name(name.into()),
            Some(_) => Answer::Empty,
            None => Answer::NoSuchName,
        };
        let is_inside = known.is_some() || stays_near(address) || ipv4.is_some_and(is_reserved);
        let look_up =
            LookUp { host: address.to_string(), kind: Some("reverse".into()), new_address: None };
        Resolution { answer, outside: (!is_inside).then_some(look_up) }
    }
}
