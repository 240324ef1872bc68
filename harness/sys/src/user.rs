//! The ordinary user whom root runs an unprivileged command as.

use std::sync::LazyLock;

use nix::unistd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

crate::message!(User { uid, gid });

impl User {
    /// `nobody`, if we are root. Unlike a free number it has a name, which PostgreSQL insists on.
    pub fn unprivileged() -> Option<Self> {
        static NOBODY: LazyLock<User> = LazyLock::new(|| {
            let named = unistd::User::from_name("nobody").ok().flatten();
            let ids = named.map(|it| User { uid: it.uid.as_raw(), gid: it.gid.as_raw() });
            ids.unwrap_or(User { uid: 65534, gid: 65534 })
        });
        unistd::geteuid().is_root().then(|| *NOBODY)
    }
}
