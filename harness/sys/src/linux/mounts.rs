//! The mounts of an isolated test. Those that show a namespace are made again, over the machine's.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, statvfs};

const SHARED_MEMORY: &str = "/dev/shm";
/// Other file systems under `/sys`, where programs find their limits and their security policy.
const UNDER_SYS: [&str; 4] =
    ["/sys/fs/cgroup", "/sys/fs/selinux", "/sys/fs/bpf", "/sys/kernel/security"];
const NOTHING: Option<&str> = None;

/// Keeps all later mounts from reaching the machine's own.
pub(super) fn make_private() -> io::Result<()> {
    Ok(mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING)?)
}

pub(super) fn renew_proc() -> io::Result<()> {
    renew("proc", "/proc")
}

/// Without this, `/sys/class/net` would list the machine's devices.
pub(super) fn renew_sys() -> io::Result<()> {
    let Some(sys) = device_of("/sys/class") else { return Ok(()) };
    let mut kept = Vec::new();
    for path in UNDER_SYS {
        if device_of(path).is_some_and(|device| device != sys) {
            kept.push(Kept::open(path.into())?);
        }
    }
    renew("sysfs", "/sys")?;
    kept.into_iter().try_for_each(Kept::restore)
}

/// Has `/sys` and `/etc/hostname` show the network and the hostname of this process, which has one
/// thread, to it and to those that it starts. What the test mounts later still reaches them.
pub(crate) fn show_host() -> io::Result<()> {
    const HOSTNAME: &str = "/etc/hostname";
    // The test's mounts have been made private, so they are shared with nothing outside it.
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_SHARED, NOTHING)?;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_SLAVE, NOTHING)?;
    renew_sys()?;
    if fs::symlink_metadata(HOSTNAME).is_ok() {
        cover(HOSTNAME.as_ref(), "/proc/sys/kernel/hostname".as_ref())?;
    }
    Ok(())
}

/// POSIX shared memory, semaphores and message queues. Some people build in `/dev/shm`, so the
/// entries there that hold a path `in_use` are carried over.
pub(super) fn renew_shared_memory(in_use: &[PathBuf]) -> io::Result<()> {
    if device_of("/dev/mqueue").is_some_and(|device| Some(device) != device_of("/dev")) {
        renew("mqueue", "/dev/mqueue")?;
    }
    if device_of(SHARED_MEMORY).is_none() {
        return Ok(());
    }
    let mut kept = Vec::<Kept>::new();
    for path in in_use {
        if let Some(entry) = entry_of_shared_memory(path)
            && kept.iter().all(|known| known.path != entry)
        {
            kept.extend(Kept::open(entry).ok());
        }
    }
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("tmpfs"), SHARED_MEMORY, Some("tmpfs"), flags, Some("mode=1777"))?;
    kept.into_iter().try_for_each(Kept::restore)
}

/// Has `target` show the file `source`, to this test alone. If `target` is a link, the link itself is
/// covered, since what it leads to may be missing or be replaced.
pub fn cover(target: &Path, source: &Path) -> io::Result<()> {
    let target = open(target, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?;
    let target = format!("/proc/self/fd/{}", target.as_raw_fd());
    Ok(mount(Some(source), &*target, NOTHING, MsFlags::MS_BIND, NOTHING)?)
}

/// Has `folder` show the same entries as now, and lets this test alone add to them.
pub fn make_extensible(folder: &Path) -> io::Result<()> {
    let old = File::open(folder)?;
    let old = PathBuf::from(format!("/proc/self/fd/{}", old.as_raw_fd()));
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    for entry in fs::read_dir(&old)? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        match fs::read_link(entry.path()) {
            Ok(target) => std::os::unix::fs::symlink(target, path)?,
            Err(_) => Kept { path, ..Kept::open(entry.path())? }.restore()?,
        }
    }
    Ok(())
}

/// The entry of `/dev/shm` that `path` is in, or will be.
fn entry_of_shared_memory(path: &Path) -> Option<PathBuf> {
    let (existing, device) = path.ancestors().find_map(|it| Some((it, device_of(it)?)))?;
    (Some(device) == device_of(SHARED_MEMORY)).then_some(())?;
    let (real, folder) = (existing.canonicalize().ok()?, fs::canonicalize(SHARED_MEMORY).ok()?);
    Some(folder.join(real.strip_prefix(&folder).ok()?.components().next()?))
}

fn device_of(path: impl AsRef<Path>) -> Option<u64> {
    Some(fs::metadata(path).ok()?.dev())
}

/// Mounts a new file system over one of the same `kind`. In a user namespace, the kernel insists
/// on the same flags.
fn renew(kind: &str, path: &str) -> io::Result<()> {
    let old = statvfs(path)?.flags();
    let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    flags.set(MsFlags::MS_RDONLY, old.contains(FsFlags::ST_RDONLY));
    flags.set(MsFlags::MS_NOATIME, old.contains(FsFlags::ST_NOATIME));
    flags.set(MsFlags::MS_NODIRATIME, old.contains(FsFlags::ST_NODIRATIME));
    let has_lazy_times = old.bits() & (ST_RELATIME | FsFlags::ST_NOATIME.bits()) != 0;
    flags.set(MsFlags::MS_STRICTATIME, !has_lazy_times);
    Ok(mount(Some(kind), path, Some(kind), flags, NOTHING)?)
}

/// nix has it only for glibc.
const ST_RELATIME: libc::c_ulong = 4096;

/// What a new mount is about to hide.
struct Kept {
    path: PathBuf,
    old: OwnedFd,
    is_folder: bool,
}

impl Kept {
    fn open(path: PathBuf) -> io::Result<Self> {
        let old = open(&path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { is_folder: path.is_dir(), path, old })
    }

    fn restore(self) -> io::Result<()> {
        if self.is_folder {
            fs::create_dir_all(&self.path)?;
        } else {
            File::create(&self.path)?;
        }
        let old = format!("/proc/self/fd/{}", self.old.as_raw_fd());
        Ok(mount(Some(&*old), &self.path, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?)
    }
}
