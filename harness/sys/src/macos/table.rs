//! Reads the process table through libproc, and signals after checking identity.

use std::ffi::OsString;
use std::io;
use std::mem::{MaybeUninit, size_of};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::time::Duration;

use nix::errno::Errno;

use crate::{FileId, Id, Pid, Proc, Resources, RunState, WARDEN_NAME};

/// The row for `pid`, if there is such a process.
pub fn inspect(pid: Pid) -> Option<Proc> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the buffer has the size passed with it. An `arg` of 1 includes zombies.
    let filled = unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 1, info.as_mut_ptr().cast(), size)
    };
    // SAFETY: the structure holds only integers, and was zeroed.
    let info = (filled == size).then(|| unsafe { info.assume_init() })?;
    // SAFETY: `getsid` takes no pointers.
    let session = unsafe { libc::getsid(pid) };
    let name = if session == pid && runs_this_binary(pid) {
        WARDEN_NAME.into()
    } else {
        info.pbi_comm.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect()
    };
    Some(Proc {
        id: Id { pid, start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        parent: info.pbi_ppid as Pid,
        group: info.pbi_pgid as Pid,
        session,
        state: match info.pbi_status {
            libc::SZOMB => RunState::Zombie,
            libc::SSTOP => RunState::Stopped,
            _ => RunState::Running,
        },
        threads: 1,
        busy: None,
        name,
    })
}

/// A warden leads a session and has the test binary as its program name; a relay has another.
fn runs_this_binary(pid: Pid) -> bool {
    static OURS: OnceLock<Option<OsString>> = OnceLock::new();
    let ours = OURS.get_or_init(|| std::env::current_exe().ok().map(Into::into));
    ours.is_some() && arguments(pid).first() == ours.as_ref()
}

/// The argument list, program name first. It is empty for a zombie.
pub fn arguments(pid: Pid) -> Vec<OsString> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let mut buffer = vec![0_u8; 1 << 20];
    let mut length = buffer.len();
    let (old, new) = (buffer.as_mut_ptr().cast(), std::ptr::null_mut());
    // SAFETY: the name has three parts, and the buffer has the length passed with it.
    let failed = unsafe { libc::sysctl(name.as_mut_ptr(), 3, old, &mut length, new, 0) };
    let Some((count, rest)) = buffer[..length].split_first_chunk::<4>().filter(|_| failed == 0)
    else {
        return Vec::new();
    };
    // The count is followed by the executable's path, padding, and then the arguments.
    let words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    let count = i32::from_ne_bytes(*count) as usize;
    words.take(count).map(|word| OsString::from_vec(word.to_vec())).collect()
}

pub(crate) fn all_pids() -> Vec<Pid> {
    // SAFETY: a null buffer asks only for the count.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids: Vec<Pid> = vec![0; count.max(0) as usize + 256];
    let size = size_of_val(pids.as_slice()) as i32;
    // SAFETY: the buffer has the size in bytes passed with it.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    pids.truncate(count.max(0) as usize);
    pids
}

pub fn children(pid: Pid, _threads: u32) -> Vec<Pid> {
    let rows = all_pids().into_iter().filter_map(inspect);
    rows.filter(|row| row.parent == pid).map(|row| row.id.pid).collect()
}

/// `row`, busy if any of its threads is runnable. As listed, it never is.
pub fn with_threads(mut row: Proc) -> Proc {
    let task = task_info(row.id.pid).ok().filter(|task| task.pti_numrunning > 0);
    let used = task.map(|task| mach_time(task.pti_total_user + task.pti_total_system));
    row.busy = used.map(|used| used.as_millis() as u64 / 10);
    row
}

/// The totals for the threads of `pid`. Once it has exited, the error's kind is `NotFound`.
fn task_info(pid: Pid) -> io::Result<libc::proc_taskinfo> {
    let mut task = MaybeUninit::<libc::proc_taskinfo>::zeroed();
    let size = size_of::<libc::proc_taskinfo>() as i32;
    // SAFETY: the buffer has the size passed with it.
    let filled = unsafe {
        libc::proc_pidinfo(pid, libc::PROC_PIDTASKINFO, 0, task.as_mut_ptr().cast(), size)
    };
    if filled != size {
        let error = io::Error::last_os_error();
        let is_gone = error.raw_os_error() == Some(libc::ESRCH);
        return Err(if is_gone { io::ErrorKind::NotFound.into() } else { error });
    }
    // SAFETY: the structure holds only integers, and was zeroed.
    Ok(unsafe { task.assume_init() })
}

/// A CPU time that is given in the kernel's units, which are nanoseconds only on Intel.
fn mach_time(units: u64) -> Duration {
    unsafe extern "C" {
        fn mach_timebase_info(ratio: *mut [u32; 2]) -> i32;
    }
    let mut ratio = [1, 1];
    // SAFETY: the pointer is to a live pair of integers, which is what the call fills in.
    unsafe { mach_timebase_info(&mut ratio) };
    Duration::from_nanos(units) * ratio[0] / ratio[1]
}

/// What `pid` uses. Once it has exited, the error's kind is `NotFound`.
pub fn resources(pid: Pid) -> io::Result<Resources> {
    let mut used = MaybeUninit::<libc::rusage_info_v4>::zeroed();
    // SAFETY: the buffer has the size that its flavour stands for, holds only integers, and was zeroed.
    let used = unsafe {
        libc::proc_pid_rusage(pid, libc::RUSAGE_INFO_V4, used.as_mut_ptr().cast());
        used.assume_init()
    };
    let task = task_info(pid)?;
    // SAFETY: a null buffer asks for the size of the table, and the table has at least that size.
    let listed = unsafe {
        let room = libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, std::ptr::null_mut(), 0);
        let mut table = vec![0_u64; room.max(0) as usize / size_of::<u64>() + 1];
        libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, table.as_mut_ptr().cast(), room)
    };
    Ok(Resources {
        memory: task.pti_resident_size,
        peak_memory: used.ri_lifetime_max_phys_footprint,
        descriptors: listed.max(0) as usize / size_of::<libc::proc_fdinfo>(),
        threads: task.pti_threadnum as usize,
        cpu: mach_time(used.ri_user_time + used.ri_system_time),
        reaped_cpu: mach_time(used.ri_child_user_time + used.ri_child_system_time),
    })
}

/// The device and inode of the file that `pid` has open as `fd`.
pub fn open_file(pid: Pid, fd: RawFd) -> Option<FileId> {
    /// `struct vnode_fdinfo` of `<sys/proc_info.h>`.
    #[repr(C)]
    struct VnodeFdInfo {
        file_info: [u64; 3],
        vnode: libc::vnode_info,
    }
    const PROC_PIDFDVNODEINFO: i32 = 1;
    let mut info = MaybeUninit::<VnodeFdInfo>::zeroed();
    let size = size_of::<VnodeFdInfo>() as i32;
    // SAFETY: the buffer has the size passed with it.
    let filled = unsafe {
        libc::proc_pidfdinfo(pid, fd, PROC_PIDFDVNODEINFO, info.as_mut_ptr().cast(), size)
    };
    // SAFETY: the structure holds only integers, and was zeroed.
    let stat = (filled == size).then(|| unsafe { info.assume_init() })?.vnode.vi_stat;
    Some(FileId { device: stat.vst_dev as i32 as u64, inode: stat.vst_ino })
}

/// Sends `signals` in order to this process; false if it is gone or its PID was reused.
///
/// There is no handle on a process here, so a window of microseconds follows the check.
pub fn signal(id: Id, signals: &[i32]) -> io::Result<bool> {
    if id.pid <= 1 || inspect(id.pid).is_none_or(|row| row.id != id) {
        return Ok(false);
    }
    for (index, &signal) in signals.iter().enumerate() {
        // SAFETY: `kill` takes no pointers.
        match Errno::result(unsafe { libc::kill(id.pid, signal) }) {
            Ok(_) => {}
            Err(Errno::ESRCH) => return Ok(index > 0),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(true)
}
