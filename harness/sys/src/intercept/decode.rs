//! What the call at which a thread is held is about to do.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use super::filter::{FCHMODAT2, FICLONE, FICLONERANGE, FILE_SETATTR, REMOVEXATTRAT, SETXATTRAT};
use super::tracee::{FOREIGN, PAGE};
use super::{Tracee, arch};
use crate::{Call, FileId, Made, Place, Property, Writing};

const HERE: u64 = AT_FDCWD as u64;
const NO_FOLLOW: u64 = AT_SYMLINK_NOFOLLOW as u64;

fn has(flags: u64, flag: i32) -> bool {
    flags as i32 & flag != 0
}

impl Tracee {
    /// `None` for a call that concerns no file or address, or that is bound to fail for a bad
    /// pointer or descriptor. An error means that there is no telling; `Unsupported`, that the
    /// call is another processor's.
    pub fn call(&self) -> io::Result<Option<Call>> {
        self.decode().or_else(|error| match error.raw_os_error() {
            Some(libc::EFAULT | libc::ENOENT | libc::ESRCH) => Ok(None),
            None if error.kind() == io::ErrorKind::NotFound => Ok(None),
            _ => Err(error),
        })
    }

    fn decode(&self) -> io::Result<Option<Call>> {
        let (number, [a, b, c, d, e, f]) = arch::modernize(self.number, self.arguments);
        let (open, name) =
            (|fd| self.descriptor(fd as RawFd), |at, path| self.at(at, path, NO_FOLLOW));
        let writing = |fd: u64, offset| Writing {
            fd: fd as RawFd,
            offset,
            appends: false,
            syncs: false,
            may_block: false,
        };
        Ok(Some(match number {
            libc::SYS_openat => return self.open(a, b, c, false),
            libc::SYS_openat2 => {
                let how = self.words(c, 3)?;
                return self.open(a, b, how[0], how[2] & libc::RESOLVE_IN_ROOT != 0);
            }
            libc::SYS_mkdirat => Call::Create { place: name(a, b)?, made: Made::Folder },
            libc::SYS_mknodat => Call::Create { place: name(a, b)?, made: Made::Other },
            libc::SYS_symlinkat => Call::Create { place: name(b, c)?, made: Made::Other },
            libc::SYS_linkat => {
                let flags = if has(e, libc::AT_SYMLINK_FOLLOW) { e } else { e | NO_FOLLOW };
                Call::Link { from: self.at(a, b, flags)?, to: name(c, d)? }
            }
            libc::SYS_unlinkat => Call::Remove(name(a, b)?),
            libc::SYS_renameat | libc::SYS_renameat2 => {
                let swaps = number == libc::SYS_renameat2 && has(e, libc::RENAME_EXCHANGE as i32);
                Call::Rename { from: name(a, b)?, to: name(c, d)?, swaps }
            }

            libc::SYS_write | libc::SYS_writev | libc::SYS_sendfile => {
                self.write(writing(a, None))?
            }
            libc::SYS_pwrite64 | libc::SYS_pwritev => self.write(writing(a, Some(d)))?,
            libc::SYS_pwritev2 => self.write(Writing {
                appends: has(f, libc::RWF_APPEND),
                syncs: has(f, libc::RWF_DSYNC | libc::RWF_SYNC),
                ..writing(a, (d as i64 != -1).then_some(d))
            })?,
            libc::SYS_splice | libc::SYS_copy_file_range => {
                let offset = if d == 0 { None } else { self.words(d, 1)?.pop() };
                self.write(Writing { may_block: number == libc::SYS_splice, ..writing(c, offset) })?
            }
            libc::SYS_truncate => Call::Resize(self.at(HERE, a, 0)?),
            libc::SYS_ftruncate => Call::Resize(open(a)?),
            libc::SYS_fallocate => {
                Call::Allocate { place: open(a)?, keeps_data: !has(b, !libc::FALLOC_FL_KEEP_SIZE) }
            }
            libc::SYS_ioctl if matches!(b as u32, FICLONE | FICLONERANGE) => {
                Call::Reflink(open(a)?)
            }
            libc::SYS_mmap if !has(d, libc::MAP_ANONYMOUS) => {
                if self.state_of(e as RawFd)?.1 & libc::O_ACCMODE != libc::O_RDWR {
                    return Ok(None);
                }
                Call::Map { place: open(e)?, is_writable: has(c, libc::PROT_WRITE) }
            }
            libc::SYS_mprotect | libc::SYS_pkey_mprotect => Call::Unprotect(a..a.saturating_add(b)),

            libc::SYS_fsync | libc::SYS_fdatasync => {
                Call::Sync(open(a)?, number == libc::SYS_fsync)
            }
            libc::SYS_sync => Call::SyncAll(None),
            libc::SYS_syncfs => Call::SyncAll(open(a)?.id()),
            libc::SYS_msync if has(c, libc::MS_SYNC) => {
                // The kernel syncs whole pages.
                let end = a.saturating_add(b).checked_next_multiple_of(PAGE).unwrap_or(a);
                return Ok(self.mapping(&(a..end))?.map(Call::SyncMapped));
            }

            libc::SYS_fchmod => Call::Change(open(a)?, Property::Mode),
            libc::SYS_fchmodat => Call::Change(self.at(a, b, 0)?, Property::Mode),
            FCHMODAT2 => Call::Change(self.at(a, b, d)?, Property::Mode),
            libc::SYS_fchown => Call::Change(open(a)?, Property::Owner),
            libc::SYS_fchownat => Call::Change(self.at(a, b, e)?, Property::Owner),
            libc::SYS_utimensat if b == 0 => {
                Call::Change(open(a)?, Property::Times { to_now: c == 0 })
            }
            libc::SYS_utimensat => {
                Call::Change(self.at(a, b, d)?, Property::Times { to_now: c == 0 })
            }
            libc::SYS_setxattr | libc::SYS_removexattr => {
                self.attribute(self.at(HERE, a, 0)?, b)?
            }
            libc::SYS_lsetxattr | libc::SYS_lremovexattr => self.attribute(name(HERE, a)?, b)?,
            libc::SYS_fsetxattr | libc::SYS_fremovexattr => self.attribute(open(a)?, b)?,
            SETXATTRAT | REMOVEXATTRAT => self.attribute(self.at(a, b, c)?, d)?,
            FILE_SETATTR => Call::Change(self.at(a, b, e)?, Property::Extended),
            libc::SYS_ioctl => Call::Change(open(a)?, Property::Extended),

            libc::SYS_statfs => Call::Space(self.at(HERE, a, 0)?),
            libc::SYS_fstatfs => Call::Space(open(a)?),

            libc::SYS_connect => return self.connect(a as RawFd, b, c),
            libc::SYS_bind => return self.bind(b, c),
            libc::SYS_sendto => self.send(a as RawFd, [(e, f)])?,
            libc::SYS_sendmsg => self.send(a as RawFd, self.addressees(b, 1)?)?,
            libc::SYS_sendmmsg => self.send(a as RawFd, self.addressees(b, c as u32)?)?,

            libc::SYS_io_uring_enter => Call::Unseen("used an io_uring that it was handed"),
            libc::SYS_io_submit => Call::Unseen("used the kernel's asynchronous I/O"),
            libc::SYS_open_by_handle_at | libc::SYS_pidfd_getfd => {
                Call::Unseen("got a file without naming it")
            }
            libc::SYS_mount | libc::SYS_move_mount | libc::SYS_pivot_root | libc::SYS_setns => {
                Call::Unseen("changed its mounts or namespaces, so that paths mean something else")
            }
            libc::SYS_seccomp => Call::Unseen("took over its own system calls"),
            FOREIGN => return Err(io::ErrorKind::Unsupported.into()),
            _ => return Ok(None),
        }))
    }

    /// The place that a descriptor, a pointer to a path and `AT_` flags name.
    fn at(&self, folder: u64, path: u64, flags: u64) -> io::Result<Place> {
        let may_be_empty = has(flags, AT_EMPTY_PATH);
        let path = if path == 0 && may_be_empty { Vec::new() } else { self.string(path)? };
        if path.is_empty() && !may_be_empty {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.resolve(folder as RawFd, &path, !has(flags, AT_SYMLINK_NOFOLLOW), false)
    }

    fn open(&self, folder: u64, path: u64, flags: u64, is_root: bool) -> io::Result<Option<Call>> {
        let (path, has) = (self.string(path)?, |flag| has(flags, flag));
        // A nameless file is of interest only once it is written to or linked.
        if path.is_empty() || has(libc::O_PATH | (libc::O_TMPFILE & !libc::O_DIRECTORY)) {
            return Ok(None);
        }
        let is_exclusive = has(libc::O_CREAT) && has(libc::O_EXCL);
        let place =
            self.resolve(folder as RawFd, &path, !is_exclusive && !has(libc::O_NOFOLLOW), is_root)?;
        if is_exclusive || (has(libc::O_CREAT) && place.file.is_none()) {
            return Ok(Some(Call::Create { place, made: Made::Open }));
        }
        let (access, truncates) =
            (flags as i32 & libc::O_ACCMODE, has(libc::O_TRUNC) && place.is_file());
        let (reads, writes) = (access != libc::O_WRONLY, access != libc::O_RDONLY || truncates);
        Ok(Some(Call::Open { place, reads, writes, truncates }))
    }

    fn write(&self, writing: Writing) -> io::Result<Call> {
        let handle = self.link(&format!("fd/{}", writing.fd))?;
        let file = handle.metadata()?;
        if file.is_file() || file.file_type().is_block_device() {
            return Ok(Call::Write(self.as_own(Place::of_known(file, handle)?), writing));
        }
        Ok(Call::Send(FileId::of(&file), Vec::new()))
    }

    fn attribute(&self, place: Place, name: u64) -> io::Result<Call> {
        let is_access = self.string(name)?.starts_with(b"system.posix_acl_");
        Ok(Call::Change(place, if is_access { Property::Access } else { Property::Extended }))
    }
}
