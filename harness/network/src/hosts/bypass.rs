//! Finds the Unix sockets by which the two sides of a partition are connected.

use std::io;
use std::path::Path;

use harness_base::Error;
use harness_core::host::Host;
use harness_sys::{SocketTable, UnixSocket};

/// A host, and the Unix sockets that were made on it.
struct Table<'a> {
    host: &'a Host,
    sockets: Vec<UnixSocket>,
}

/// One error for each socket of a side to which the other side is connected now.
pub(super) fn find(sides: &[Vec<Host>; 2]) -> io::Result<Vec<Error>> {
    let (one, other, mut found) = (tables(&sides[0])?, tables(&sides[1])?, Vec::new());
    for (callers, servers) in [(&one, &other), (&other, &one)] {
        for caller in callers {
            for server in servers {
                found.extend(server.called_by(caller));
            }
        }
    }
    Ok(found)
}

fn tables(side: &[Host]) -> io::Result<Vec<Table<'_>>> {
    let mut tables = Vec::new();
    for host in side {
        tables.push(Table { host, sockets: host.network().enter(SocketTable::read_unix)?? });
    }
    Ok(tables)
}

impl Table<'_> {
    /// An abstract name leads no further than its host.
    fn open_sockets(&self) -> impl Iterator<Item = (u64, &Path)> {
        let open = self.sockets.iter().filter(|socket| socket.is_open);
        let named = open.filter_map(|socket| Some((socket.inode, socket.name.as_deref()?)));
        named.filter(|(_, name)| !name.as_os_str().as_encoded_bytes().starts_with(b"\0"))
    }

    fn called_by(&self, caller: &Self) -> Vec<Error> {
        let mut found = Vec::new();
        for (inode, name) in self.open_sockets() {
            // The end that a server accepts has the server's name, but counts as made by the caller.
            // Under a relative name, the caller's host may have a server of its own.
            let has_own = caller.open_sockets().any(|(_, own)| own == name);
            let is_accepted = |it: &UnixSocket| it.name.as_deref() == Some(name) && !has_own;
            if caller.sockets.iter().any(|it| it.peer == Some(inode) || is_accepted(it)) {
                let message = format!(
                    "the sides have a way round the partition: `{}` is connected to the Unix socket {} of `{}`",
                    caller.host.name(),
                    name.display(),
                    self.host.name(),
                );
                let help = "have the sides use TCP or UDP. If this is meant, read the `reasons()` of\n\
                    the partition's `finish()`";
                found.push(Error::unproven(message).note("help", help));
            }
        }
        found
    }
}
