//! What an isolated test has to itself.
//!
//! Where a test needs a machine around it, that is the world of another isolated test.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io, ptr};

use e2e::{assert_says, sh};
use harness::{Ready, Result, Scenario, Signal};

const KEY: libc::key_t = 0x1501;

fn names_in(folder: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    Ok(names)
}

fn mount_tmpfs(folder: &Path) -> Result {
    let (folder, tmpfs) = (std::ffi::CString::new(folder.to_string_lossy().as_bytes())?, c"tmpfs");
    // SAFETY: the strings are terminated, and there are no options.
    let result =
        unsafe { libc::mount(tmpfs.as_ptr(), folder.as_ptr(), tmpfs.as_ptr(), 0, ptr::null()) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Holds the ports until its twin has them too.
#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
async fn takes_fixed_ports(s: Scenario, #[values(0, 1)] twin: u8) -> Result {
    let meeting = Path::new(&env::var("MEETING")?).to_owned();
    for port in [80_u16, 443, 6379] {
        let server = s.command(harness::bin!("peer")).arg(port.to_string());
        server.ready(Ready::port(port)).start().await?;
    }
    fs::write(meeting.join(twin.to_string()), std::process::id().to_string())?;
    s.wait_for_json(meeting.join((1 - twin).to_string())).await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn two_tests_have_the_same_ports_at_once(s: Scenario) -> Result {
    let _machines_own = TcpListener::bind("127.0.0.1:6379")?;
    let runner = e2e::runner(&s).args(["world::takes_fixed_ports", "--test-threads=2"]);

    assert_says(runner.env("MEETING", s.dir()).run().await?.stdout(), " 2 passed");

    // Tests name their files after it.
    assert_ne!(s.read("0")?, s.read("1")?, "they have the same PID");
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
fn sees_nothing_of_the_machine() -> Result {
    let refused = TcpStream::connect("127.0.0.1:5432").unwrap_err();
    assert_eq!(refused.kind(), io::ErrorKind::ConnectionRefused);
    let pids = Vec::from_iter(names_in("/proc")?.iter().filter_map(|it| it.parse::<u32>().ok()));
    assert_eq!(pids, [1, std::process::id()]);
    assert_eq!(names_in("/dev/shm")?, [""; 0]);
    // SAFETY: this takes no pointers.
    assert_eq!(unsafe { libc::shmget(KEY, 1, 0) }, -1);
    fs::write("/dev/shm/inner", "")?;
    mount_tmpfs(env::var("MOUNT")?.as_ref())
}

#[harness::e2e(isolated)]
async fn it_shares_nothing_with_the_machine(s: Scenario) -> Result {
    let _server = TcpListener::bind("127.0.0.1:5432")?;
    fs::write("/dev/shm/outer", "")?;
    // SAFETY: this takes no pointers.
    assert!(unsafe { libc::shmget(KEY, 1, libc::IPC_CREAT | 0o600) } >= 0);
    // As systemd has them, so that a mount would spread.
    let (none, flags) = (ptr::null(), libc::MS_REC | libc::MS_SHARED);
    // SAFETY: the string is terminated, and the others may be null with these flags.
    assert_eq!(unsafe { libc::mount(none, c"/".as_ptr(), none, flags, none.cast()) }, 0);
    s.write("folder/file", "")?;
    let mounts = fs::read_to_string("/proc/self/mountinfo")?;

    let runner = e2e::inner(&s, "world::sees_nothing_of_the_machine");
    runner.env("MOUNT", s.dir().join("folder")).run().await?;

    assert_eq!(names_in("/dev/shm")?, ["outer"]);
    assert_eq!(fs::read_to_string("/proc/self/mountinfo")?, mounts);
    Ok(())
}

#[harness::e2e(isolated)]
fn sysfs_shows_its_own_devices() -> Result {
    let sent = || -> Result<u64> {
        Ok(fs::read_to_string("/sys/class/net/lo/statistics/tx_packets")?.trim().parse()?)
    };
    let (socket, before) = (UdpSocket::bind("127.0.0.1:0")?, sent()?);

    socket.send_to(b"one", socket.local_addr()?)?;

    assert_eq!(sent()?, before + 1);
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
fn lists_its_control_groups() -> Result {
    println!("{:?}", names_in("/sys/fs/cgroup")?);
    Ok(())
}

#[harness::e2e(isolated)]
async fn programs_still_find_their_limits(s: Scenario) -> Result {
    mount_tmpfs("/sys/fs/cgroup".as_ref())?;
    fs::write("/sys/fs/cgroup/memory.max", "")?;

    let runner = e2e::inner(&s, "world::lists_its_control_groups").arg("--show-output");

    assert_says(runner.run().await?.stdout(), r#"["memory.max"]"#);
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn fails(s: Scenario) -> Result {
    sh(&s, "echo kept > note; echo broken >&2; exit 3").run().await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn folders_in_shared_memory_stay_in_sight(
    s: Scenario,
    #[values("/dev/shm", "/dev/shm/t")] temp: &str,
) -> Result {
    for folder in [temp, "/dev/shm/target"] {
        fs::create_dir_all(folder)?;
    }
    let runner = e2e::inner(&s, "world::fails").env("TMPDIR", temp).env("HARNESS_KEEP", "1");

    let output = runner.env("HARNESS_ARTIFACTS", "/dev/shm/target/harness").fails(101).await?;

    let is_scratch = |word: &&str| word.starts_with('/') && word.contains("/harness.");
    let kept = output.stdout().split_whitespace().rfind(is_scratch).ok_or("nothing was kept")?;
    assert_eq!(fs::read_to_string(Path::new(kept).join("work/note"))?, "kept\n");
    fs::remove_dir_all(kept)?;
    assert!(Path::new("/dev/shm/target/harness/isolated/world.fails/report.html").exists());
    Ok(())
}

#[harness::e2e(isolated, serial = "isolated twins")]
#[ignore = "another test runs it"]
async fn takes_its_turn(s: Scenario, #[values(0, 1, 2)] _twin: u8) -> Result {
    let script = r#"mkdir "$MEETING/turn" && ls / > /dev/null && rmdir "$MEETING/turn""#;
    sh(&s, script).pass_env(["MEETING"]).run().await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn serial_holds_between_isolated_tests(s: Scenario) -> Result {
    let runner = e2e::runner(&s).args(["world::takes_its_turn", "--test-threads=3"]);
    assert_says(runner.env("MEETING", s.dir()).run().await?.stdout(), " 3 passed");
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_program_can_neither_kill_nor_stop_the_tests_warden(s: Scenario) -> Result {
    assert_eq!(fs::read_to_string("/proc/1/comm")?, "harness-warden\n");
    sh(&s, "kill -STOP 1; kill -KILL 1").run().await?;
    s.command("true").run().await?;
    Ok(())
}

#[harness::e2e(isolated, timeout = "1s")]
#[ignore = "fails on purpose; another test runs it"]
async fn hangs(s: Scenario) -> Result {
    s.command("sleep").arg("600").timeout(Duration::from_secs(600)).run().await?;
    Ok(())
}

#[harness::e2e(isolated)]
async fn the_deadline_holds(s: Scenario) -> Result {
    assert_says(e2e::failure_of(&s, "world::hangs").await?, "timed out after");
    Ok(())
}

mod trials {
    use super::*;

    #[harness::e2e(isolated, timeout = "3s")]
    #[ignore = "another test runs it"]
    async fn waits_for_a_line() -> Result {
        let meeting = std::path::PathBuf::from(env::var("MEETING")?);
        fs::write(meeting.join("began"), "1")?;
        fs::read(meeting.join("go"))?;
        Ok(())
    }

    #[harness::e2e(isolated)]
    async fn time_for_which_the_runner_is_stopped_does_not_count(s: Scenario) -> Result {
        s.command("mkfifo").arg("go").run().await?;
        let runner = e2e::inner(&s, "world::trials::waits_for_a_line").env("MEETING", s.dir());
        let runner = runner.env("HARNESS_TIME_SCALE", "1").start().await?;
        s.wait_for_json("began").await?;

        runner.signal(Signal::Stop).await?;
        // The passing of the inner test's timeout is the event.
        tokio::time::sleep(Duration::from_millis(3500)).await;
        sh(&s, "echo > go").run().await?;
        runner.signal(Signal::Cont).await?;

        assert_says(runner.wait().await?.stdout(), " 1 passed");
        Ok(())
    }
}
