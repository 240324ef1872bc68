//! Running commands, noticing what they do, and draining their output.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use bench::{median, row};
use harness::{Result, Scenario};

#[harness::e2e]
async fn run_true(s: Scenario) -> Result {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..500 {
        let began = Instant::now();
        s.command("true").run().await?;
        ours.push(began.elapsed());
        let began = Instant::now();
        Command::new("true").output()?;
        theirs.push(began.elapsed());
    }
    row("`run()` of `true`", median(ours), "`std::process`", median(theirs), "at most 2");
    Ok(())
}

/// When the process exits, as a thread that waits on its pidfd sees it.
fn time_of_exit(pid: u32) -> std::thread::JoinHandle<Instant> {
    // SAFETY: `pidfd_open` takes no pointers.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) } as i32;
    std::thread::spawn(move || {
        // SAFETY: the one `pollfd` is live, and the descriptor is ours to close.
        unsafe {
            libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, -1);
            libc::close(fd);
        }
        Instant::now()
    })
}

/// A line or a file is timed from the write that makes a shell produce it, so the shell's own part
/// counts against us.
#[harness::e2e(timeout = "5m")]
async fn noticing(s: Scenario) -> Result {
    let script = r#"echo up; read _; case $0 in exit) exit;; line) echo done;; file) echo 1 > "$1";; esac; read _"#;
    for what in ["exit", "line", "file"] {
        let (mut ours, mut polled) = (Vec::new(), Vec::new());
        for round in 0..200 {
            let file = s.dir().join(format!("{what}-{round}"));
            let shell = s.command("sh").args(["-c", script, what]).arg(&file).start().await?;
            shell.wait_for_line("up").await?;
            let exit = (what == "exit").then(|| time_of_exit(shell.pid()));
            let act = async {
                // Spread over one period, as an event is with respect to a poller.
                tokio::time::sleep(Duration::from_millis(1 + round / 2 % 25)).await;
                let began = Instant::now();
                shell.write_stdin("\n").await.map(|()| began)
            };
            let notice = async {
                match what {
                    _ if round % 2 == 1 => loop {
                        tokio::time::sleep(Duration::from_millis(25)).await;
                        if !shell.is_running() || shell.stdout().contains("done") || file.exists() {
                            break;
                        }
                    },
                    "exit" => drop(shell.wait().await?),
                    "line" => drop(shell.wait_for_line("done").await?),
                    _ => drop(s.wait_for_json(&file).await?),
                }
                Ok(Instant::now())
            };
            let (began, noticed) = tokio::try_join!(act, notice)?;
            let began = exit.map_or(began, |exit| exit.join().unwrap());
            if round % 2 == 1 { &mut polled } else { &mut ours }.push(noticed - began);
            shell.stop().await?;
        }
        let article = if what == "exit" { "an" } else { "a" };
        row(
            &format!("noticing {article} {what}"),
            median(ours),
            "polling every 25 ms",
            median(polled),
            "under 0.1",
        );
    }
    Ok(())
}

#[harness::e2e(timeout = "5m")]
async fn a_gibibyte(s: Scenario) -> Result {
    let arguments = ["if=/dev/zero", "bs=65536", "count=16384", "status=none"];
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let began = Instant::now();
        assert!(s.command("dd").args(arguments).run().await?.truncated());
        ours.push(began.elapsed());
        let (began, file) = (Instant::now(), s.dir().join("sink"));
        let mut writer = Command::new("dd").args(arguments).stdout(Stdio::piped()).spawn()?;
        let pipe = writer.stdout.take().ok_or("no pipe")?;
        Command::new("cat").stdin(pipe).stdout(std::fs::File::create(&file)?).status()?;
        writer.wait()?;
        theirs.push(began.elapsed());
        assert_eq!(std::fs::File::open(&file)?.read(&mut [0])?, 1);
        std::fs::remove_file(file)?;
    }
    let work = format!("1 GiB of output (peak memory {} MiB)", fixtures::peak_memory() >> 20);
    row(&work, median(ours), "a pipe into a file", median(theirs), "at most 2, under 64 MiB");
    Ok(())
}

fn short_processes(count: usize) -> String {
    format!("i=0; while [ $i -lt {count} ]; do /bin/true $i; i=$((i + 1)); done")
}

#[harness::e2e]
#[ignore = "`tracing` runs it"]
async fn untraced(s: Scenario) -> Result {
    Ok(s.command("sh").args(["-c", &short_processes(1000)]).run().await.map(drop)?)
}

#[harness::e2e(trace)]
#[ignore = "`tracing` runs it"]
async fn traced(s: Scenario) -> Result {
    Ok(s.command("sh").args(["-c", &short_processes(1000)]).run().await.map(drop)?)
}

#[harness::e2e(timeout = "5m")]
async fn tracing(s: Scenario) -> Result {
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for _ in 0..9 {
        for (test, times) in [("commands::traced", &mut with), ("commands::untraced", &mut without)]
        {
            let began = Instant::now();
            s.command(std::env::current_exe()?).args(["--ignored", "--exact", test]).run().await?;
            times.push(began.elapsed());
        }
    }
    row(
        "a traced test of 1,000 short processes",
        median(with),
        "untraced",
        median(without),
        "at most 1.5",
    );
    Ok(())
}
