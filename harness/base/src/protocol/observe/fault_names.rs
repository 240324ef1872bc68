//! The calls and errors of disk faults, as types and as words.

use nix::errno::Errno as Number;

use super::faults::Call;

/// A [`Call`] or an [`Errno`], or its name as a string, such as `"write"` or `"ENOSPC"`.
///
/// A string that names none fails the test as `invalid`.
pub trait Named<T> {
    /// The name, as a string has it.
    fn name(&self) -> &str;
}

impl<S: AsRef<str>> Named<Call> for S {
    fn name(&self) -> &str {
        self.as_ref()
    }
}

impl<S: AsRef<str>> Named<Errno> for S {
    fn name(&self) -> &str {
        self.as_ref()
    }
}

impl Named<Call> for Call {
    fn name(&self) -> &str {
        match self {
            Self::Create => "create",
            Self::Remove => "remove",
            Self::Read => "read",
            Self::Open => "open",
            Self::Write => "write",
            Self::Sync => "sync",
            Self::Rename => "rename",
        }
    }
}

pub fn call_named(name: &str) -> Result<Call, String> {
    use Call::*;
    let found = [Create, Remove, Read, Open, Write, Sync, Rename]
        .into_iter()
        .find(|call| call.name() == name);
    let all = "create, remove, read, open, write, sync and rename";
    found.ok_or_else(|| format!("`{name}` is no call that can be failed; those are {all}"))
}

pub fn errno_named(name: &str) -> Result<i32, String> {
    let found = (1..256).find(|number| format!("{:?}", Number::from_raw(*number)) == name);
    found.ok_or_else(|| format!("`{name}` is no name of an errno, such as ENOSPC"))
}

macro_rules! errors {
    ($($name:ident: $meaning:literal,)+) => {
        /// The error of a failed call. For one that is not listed, give its name as a string.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Errno {
            $(#[doc = $meaning] $name,)+
        }

        impl Named<Errno> for Errno {
            fn name(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)+
                }
            }
        }
    };
}

errors! {
    EACCES: "Permission is denied.",
    EAGAIN: "The call would have to wait.",
    EBUSY: "The file is in use, as a mount point is.",
    EDQUOT: "The user's quota is used up.",
    EEXIST: "The file exists.",
    EFBIG: "The file would be too large.",
    EINTR: "A signal has interrupted the call.",
    EINVAL: "The file system does not take that call or argument.",
    EIO: "The disk has failed.",
    EMFILE: "The process has too many open files.",
    ENFILE: "The system has too many open files.",
    ENOENT: "There is no such file.",
    ENOMEM: "The kernel is out of memory.",
    ENOSPC: "The disk is full.",
    EPERM: "The operation is not permitted.",
    EROFS: "The file system is read-only.",
    ESTALE: "The file has gone from its NFS server.",
    EXDEV: "The two paths are on different file systems.",
}
