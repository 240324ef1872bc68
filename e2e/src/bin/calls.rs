//! Makes the system calls that its arguments spell out, one call to an argument, such as `open a wc`.
//!
//! The first that fails ends it with code 1, unless that argument begins with `-`.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};

#[derive(Default)]
struct Calls {
    /// What was opened last.
    file: Option<File>,
    socket: Option<UdpSocket>,
    /// The address and the length of what was mapped last.
    map: (usize, usize),
}

fn main() {
    let mut calls = Calls::default();
    for call in std::env::args().skip(1) {
        let words = Vec::from_iter(call.trim_start_matches('-').split(' '));
        if let Err(error) = calls.make(&words) {
            eprintln!("{call}: {error}");
            if !call.starts_with('-') {
                std::process::exit(1);
            }
        }
    }
}

fn checked(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

fn number(word: &str) -> usize {
    word.parse().expect("a number")
}

/// One letter for each: read, write, create, truncate, exclusive, append, sync, nameless.
fn open(folder: i32, path: &str, letters: &str) -> io::Result<File> {
    let flags = letters.chars().fold(0, |flags, letter| match letter {
        'r' => flags,
        'w' => flags | if letters.contains('r') { libc::O_RDWR } else { libc::O_WRONLY },
        'c' => flags | libc::O_CREAT,
        't' => flags | libc::O_TRUNC,
        'x' => flags | libc::O_EXCL,
        'a' => flags | libc::O_APPEND,
        's' => flags | libc::O_SYNC,
        #[cfg(target_os = "linux")]
        'n' => flags | libc::O_TMPFILE,
        _ => panic!("no flag {letter}"),
    });
    let fd = checked(unsafe { libc::openat(folder, CString::new(path)?.as_ptr(), flags, 0o644) })?;
    Ok(unsafe { File::from_raw_fd(fd as i32) })
}

impl Calls {
    fn file(&self) -> &File {
        self.file.as_ref().expect("an open file")
    }

    fn make(&mut self, words: &[&str]) -> io::Result<()> {
        let text = |word: &str, times| word.repeat(number(times)).into_bytes();
        match *words {
            ["open", path, flags] => self.file = Some(open(libc::AT_FDCWD, path, flags)?),
            ["openat", path, flags] => {
                self.file = Some(open(self.file().as_raw_fd(), path, flags)?)
            }
            ["reopen", flags] => {
                return self.make(&[
                    "open",
                    &format!("/proc/self/fd/{}", self.file().as_raw_fd()),
                    flags,
                ]);
            }
            ["read"] => _ = self.file().read(&mut [0; 100])?,
            ["show"] => println!("{}", io::read_to_string(self.file())?),
            ["pread"] => _ = self.file().read_at(&mut [0; 100], 0)?,
            ["readv"] => {
                _ = self.file().read_vectored(&mut [io::IoSliceMut::new(&mut [0; 100])])?
            }
            ["write", word, times] => self.file().write_all(&text(word, times))?,
            ["write-once", word, times] => _ = self.file().write(&text(word, times))?,
            ["writev", one, other] => {
                println!(
                    "{}",
                    self.file()
                        .write_vectored(&[one, other].map(|it| IoSlice::new(it.as_bytes())))?
                );
            }
            ["pwrite", offset, word, times] => {
                self.file().write_all_at(&text(word, times), number(offset) as u64)?
            }
            ["truncate", length] => self.file().set_len(number(length) as u64)?,
            ["fsync"] => self.file().sync_all()?,
            ["fdatasync"] => self.file().sync_data()?,
            ["fsync", path] => File::open(path)?.sync_all()?,
            ["rename", from, to] => fs::rename(from, to)?,
            ["link", from, to] => fs::hard_link(from, to)?,
            ["symlink", target, path] => std::os::unix::fs::symlink(target, path)?,
            ["unlink", path] => fs::remove_file(path)?,
            ["mkdir", path] => fs::create_dir(path)?,
            ["rmdir", path] => fs::remove_dir(path)?,
            ["umask", mask] => {
                _ = unsafe { libc::umask(u16::from_str_radix(mask, 8).expect("octal") as _) }
            }
            ["fchmod", mode] => {
                self.make(&["chmod", &format!("/proc/self/fd/{}", self.file().as_raw_fd()), mode])?
            }
            ["chmod", path, mode] => {
                fs::set_permissions(
                    path,
                    fs::Permissions::from_mode(u32::from_str_radix(mode, 8).expect("octal")),
                )?;
            }
            ["map", length, access] => {
                let access = libc::PROT_READ | if access == "w" { libc::PROT_WRITE } else { 0 };
                let (length, fd) = (number(length), self.file().as_raw_fd());
                let at = unsafe {
                    libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, fd, 0)
                };
                self.map = (checked(at as isize)?, length);
            }
            ["unprotect"] => {
                _ = checked(unsafe {
                    libc::mprotect(self.map.0 as _, self.map.1, libc::PROT_WRITE)
                })?
            }
            ["load"] => _ = unsafe { (self.map.0 as *const u8).read_volatile() },
            ["store", letter] => unsafe {
                (self.map.0 as *mut u8).write_bytes(letter.as_bytes()[0], self.map.1)
            },
            ["msync"] => self.make(&["msync", &self.map.1.to_string()])?,
            ["msync", length] => {
                _ = checked(unsafe { libc::msync(self.map.0 as _, number(length), libc::MS_SYNC) })?
            }

            ["connect", path] if path.contains('/') => _ = UnixStream::connect(path)?,
            ["connect", address] => _ = TcpStream::connect(address)?,
            ["bind", path] if path.contains('/') => _ = UnixListener::bind(path)?,
            ["bind", address] => _ = TcpListener::bind(address)?,
            ["resolve", name] => _ = (name, 80).to_socket_addrs()?,
            ["udp"] => self.socket = Some(UdpSocket::bind("127.0.0.1:0")?),
            ["udp", address] => self.socket = Some(UdpSocket::bind(address)?),
            ["aim", address] => self.socket.as_ref().expect("a socket").connect(address)?,
            ["send"] => _ = self.socket.as_ref().expect("a socket").send(b"hi")?,
            ["send", address] => {
                _ = self.socket.as_ref().expect("a socket").send_to(b"hi", address)?
            }

            ["space", path] => {
                let mut space: libc::statvfs = unsafe { std::mem::zeroed() };
                checked(unsafe { libc::statvfs(CString::new(path)?.as_ptr(), &raw mut space) })?;
                let bytes = |blocks| u128::from(blocks) * u128::from(space.f_frsize);
                println!("{} of {}", bytes(space.f_bavail), bytes(space.f_blocks));
            }
            ["print", word] => println!("{word}"),
            ["print-at-once", lines] => io::stdout().write_all(format!("{lines}\n").as_bytes())?,
            ["wait"] => _ = io::stdin().read_line(&mut String::new())?,
            ["thread", ..] => std::thread::scope(|it| {
                it.spawn(|| self.make(&words[1..])).join().expect("no panic")
            })?,
            ["append-at-once", threads, times, path] => std::thread::scope(|scope| {
                for _ in 0..number(threads) {
                    let append = || open(libc::AT_FDCWD, path, "wca")?.write_all(b"line\n");
                    scope.spawn(move || {
                        (0..number(times)).for_each(|_| append().expect("it appends"))
                    });
                }
            }),
            ["background", ..] => {
                let mut calls = Calls { file: Some(self.file().try_clone()?), ..Calls::default() };
                let call = words[1..].join(" ");
                std::thread::spawn(move || {
                    let result = calls.make(&Vec::from_iter(call.split(' ')));
                    println!(
                        "{call}: {}",
                        result.map_or_else(|it| it.to_string(), |()| "done".into())
                    );
                });
            }
            ["hoard", path] => loop {
                std::mem::forget(File::open(path)?);
            },
            ["use-memory", mebibytes] => {
                _ = std::hint::black_box(vec![1_u8; number(mebibytes) << 20])
            }
            ["handle-usr1"] => {
                extern "C" fn handle(_: i32) {
                    unsafe { libc::write(1, b"handled\n".as_ptr().cast(), 8) };
                }
                unsafe { libc::signal(libc::SIGUSR1, handle as *const () as usize) };
            }
            ["chatter"] => {
                let (begun, has_begun) = std::sync::mpsc::channel();
                std::thread::spawn(move || {
                    loop {
                        println!("{}", "chatter ".repeat(100));
                        let _ = begun.send(());
                    }
                });
                has_begun.recv().expect("the thread runs");
            }
            ["fill", folder, count] => (0..number(count))
                .try_for_each(|index| fs::write(format!("{folder}/{index}"), "x"))?,
            ["probe", count] => {
                let folder = vec!["x".repeat(250); 15].join("/");
                (0..number(count)).for_each(|index| _ = File::open(format!("{folder}/{index}")));
            }
            _ => self.make_on_linux(words)?,
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn make_on_linux(&mut self, words: &[&str]) -> io::Result<()> {
        panic!("no call {words:?}")
    }

    #[cfg(target_os = "linux")]
    fn make_on_linux(&mut self, words: &[&str]) -> io::Result<()> {
        let (here, c) = (libc::AT_FDCWD, |word: &str| CString::new(word).expect("no NUL"));
        let result = unsafe {
            match *words {
                ["swap", a, b] => libc::syscall(
                    libc::SYS_renameat2,
                    here,
                    c(a).as_ptr(),
                    here,
                    c(b).as_ptr(),
                    libc::RENAME_EXCHANGE,
                ),
                ["link", to] => {
                    let from = c(&format!("/proc/self/fd/{}", self.file().as_raw_fd()));
                    libc::linkat(here, from.as_ptr(), here, c(to).as_ptr(), libc::AT_SYMLINK_FOLLOW)
                        .into()
                }
                ["punch", offset, length] => {
                    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
                    libc::fallocate(
                        self.file().as_raw_fd(),
                        mode,
                        number(offset) as _,
                        number(length) as _,
                    )
                    .into()
                }
                ["allocate", length] => {
                    libc::fallocate(self.file().as_raw_fd(), 0, 0, number(length) as _).into()
                }
                ["sendmsg", port] => {
                    return self.make(&["sendmsg", port, &libc::AF_INET.to_string()]);
                }
                ["sendmsg", port, family] => {
                    let mut to: libc::sockaddr_in = std::mem::zeroed();
                    (to.sin_family, to.sin_port) =
                        (number(family) as _, (number(port) as u16).to_be());
                    to.sin_addr.s_addr = u32::from(std::net::Ipv4Addr::LOCALHOST).to_be();
                    let mut message: libc::msghdr = std::mem::zeroed();
                    (message.msg_name, message.msg_namelen) =
                        ((&raw mut to).cast(), size_of_val(&to) as _);
                    libc::sendmsg(self.socket.as_ref().expect("a socket").as_raw_fd(), &message, 0)
                        as _
                }
                ["syncfs", path] => libc::syncfs(File::open(path)?.as_raw_fd()).into(),
                ["sync"] => libc::syscall(libc::SYS_sync),
                // These two go to stdout.
                ["sendfile"] => {
                    libc::sendfile(1, self.file().as_raw_fd(), std::ptr::null_mut(), 100) as _
                }
                ["splice"] => {
                    let none = std::ptr::null_mut();
                    libc::splice(self.file().as_raw_fd(), none, 1, none, 100, 0) as _
                }
                ["copy", to] => {
                    let (from, to, none) = (self.file(), File::create(to)?, std::ptr::null_mut());
                    libc::copy_file_range(from.as_raw_fd(), none, to.as_raw_fd(), none, 100, 0) as _
                }
                ["append-synced", one, other] => {
                    let buffers = ["", one, other].map(|it| IoSlice::new(it.as_bytes()));
                    let (fd, flags) = (self.file().as_raw_fd(), libc::RWF_APPEND | libc::RWF_DSYNC);
                    let count = libc::pwritev2(fd, buffers.as_ptr().cast(), 3, 0, flags);
                    assert_eq!(std::hint::black_box(&buffers)[1].len(), one.len());
                    count as _
                }
                ["hide"] => libc::prctl(libc::PR_SET_DUMPABLE, 0).into(),
                ["io_uring"] => {
                    libc::syscall(libc::SYS_io_uring_setup, 1, [0_u64; 15].as_mut_ptr())
                }
                ["aio"] => {
                    let mut context = 0_usize;
                    libc::syscall(libc::SYS_io_setup, 1, &raw mut context);
                    libc::syscall(libc::SYS_io_submit, context, 0_usize, 0_usize)
                }
                // `getpid`, by its number on x32.
                ["foreign"] => libc::syscall(0x4000_0000 | 39),
                _ => panic!("no call {words:?}"),
            }
        };
        checked(result).map(drop)
    }
}
