//! `Command`, `Output`, `Process` and `Ready`.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::task::Poll;
use std::time::Duration;

use harness::{Command, Error, ErrorKind, Port, Ready, Result, Scenario, Signal, Verdict};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use sha2::{Digest, Sha256};

/// The limit of a wait that is meant to time out.
const BRIEF: Duration = Duration::from_millis(100);

fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script])
}

fn kv(s: &Scenario, port: Port) -> Command {
    s.command(harness::bin!("kv")).args(["serve", &port.to_string()]).ready(Ready::port(port))
}

#[track_caller]
fn assert_says(error: &Error, text: &str) {
    assert!(error.to_string().contains(text), "{text:?} is not in:\n{error}");
}

fn is_gone(pid: &str) -> bool {
    // With no subreaper, an orphan's status waits for init to collect it.
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap_or_default();
    (e2e::is_portable() && stat.contains(") Z "))
        || kill(Pid::from_raw(pid.trim().parse().unwrap()), None) == Err(Errno::ESRCH)
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn run_errs_on_a_bad_exit_and_output_does_not(s: Scenario) -> Result {
    let command = sh(&s, "echo out; echo why >&2; exit 3");

    let (error, line) = (command.clone().run().await.unwrap_err(), line!());
    let output = command.output().await?;

    assert!(
        error.to_string().starts_with(&format!("{}:{line}: `sh` exited with code 3", file!())),
        "{error}"
    );
    assert_says(&error, "stderr    why");
    assert_eq!((error.kind(), error.verdict()), (ErrorKind::Exited, Verdict::Violated));
    assert_eq!(
        (output.status().code(), output.stdout(), output.stderr()),
        (Some(3), "out\n", "why\n")
    );
    Ok(())
}

#[harness::e2e]
async fn each_reason_not_to_run_has_its_own_message(s: Scenario) -> Result {
    s.write("plain", "text")?;
    s.write("orphaned", "#!/no/such/interpreter\n")?;
    let cases = [
        (s.command("no-such-program"), "no such program on PATH"),
        (s.command("make -j2"), "give arguments with `args`"),
        (s.command("./absent"), "there is no file"),
        (s.command("./plain"), "plain is not executable"),
        (s.command(s.home()), "is a directory"),
        (s.command("./orphaned"), "its interpreter or loader does not exist"),
        (s.command("true").current_dir("nowhere"), "nowhere does not exist"),
        (s.command("true").arg("a\0b"), "nul byte"),
        (s.command("true").ready(Ready::line("x")), "use `start`"),
    ];
    for (command, message) in cases {
        let error = command.run().await.unwrap_err();
        assert_says(&error, message);
        assert_ne!(error.kind(), ErrorKind::Exited);
    }
    Ok(())
}

#[harness::e2e]
async fn a_command_gets_a_private_environment(s: Scenario) -> Result {
    let output = s.command("env").env("ADDED", "a b").env_remove("TZ").run().await?;

    let env: BTreeMap<_, _> =
        output.stdout().lines().filter_map(|line| line.split_once('=')).collect();
    assert_eq!(
        (env["HOME"], env["LC_ALL"], env["ADDED"]),
        (s.home().to_str().unwrap(), "C.UTF-8", "a b")
    );
    assert!(env["XDG_CONFIG_HOME"].starts_with(env["HOME"]));
    assert_eq!(env["TMPDIR"], std::env::var("TMPDIR")?);
    let strays = |name: &&&str| {
        name.contains("HARNESS")
            || name.contains("INSTA_")
            || ["TZ", "CARGO_PKG_NAME"].contains(name)
    };
    assert_eq!(env.keys().find(strays), None);
    assert_eq!(std::env::var_os("__HARNESS_WARDEN"), None);
    assert_eq!(sh(&s, "pwd").run().await?.stdout().trim_end(), s.dir().to_str().unwrap());
    Ok(())
}

#[harness::e2e]
async fn a_program_starts_with_default_signal_handling(s: Scenario) -> Result {
    assert_eq!(
        sh(&s, "kill -PIPE $$; echo ignored").output().await?.status().signal(),
        Some(Signal::Pipe.number())
    );
    Ok(())
}

#[harness::e2e]
async fn large_binary_input_and_output_do_not_deadlock(s: Scenario) -> Result {
    let input: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();

    let output = s.command("cat").stdin(&input).run().await?;

    assert!(output.stdout_bytes() == input && !output.truncated());
    assert!(output.stdout().contains('\u{fffd}'));
    s.command("true").stdin(input).run().await?;
    Ok(())
}

#[harness::e2e]
async fn output_past_the_limit_keeps_its_tail(s: Scenario) -> Result {
    let output = sh(&s, "head -c 300000 /dev/zero; printf end").output_limit(5).run().await?;
    assert_eq!((output.stdout(), output.truncated()), ("\0\0end", true));
    assert!(!sh(&s, "printf 12345").output_limit(5).run().await?.truncated());
    Ok(())
}

#[harness::e2e]
async fn a_pinned_executable_is_checked_at_each_start(s: Scenario) -> Result {
    let script = "#!/bin/sh\necho ran >> log\n";
    let digest: String = Sha256::digest(script).iter().map(|byte| format!("{byte:02X}")).collect();
    let tool = s.command(s.write("tool", script)?).sha256(&digest);
    tool.clone().run().await?;

    s.write("tool", format!("{script}# changed\n"))?;
    let error = tool.run().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Refused);
    assert_eq!(std::fs::read_to_string(s.dir().join("log"))?, "ran\n");
    Ok(())
}

#[harness::e2e(allow_leaks)]
async fn run_does_not_wait_for_a_pipe_that_a_grandchild_holds(s: Scenario) -> Result {
    let output = sh(&s, "sleep 600 & echo $!").run().await?;
    assert!(!is_gone(output.stdout()));
    Ok(())
}

#[harness::e2e]
async fn a_timeout_keeps_the_output_and_ends_the_tree(s: Scenario) -> Result {
    let script = "echo first line; sleep 600 & echo $! > pid; wait";
    let mut run = std::pin::pin!(sh(&s, script).timeout(BRIEF).run());
    // One poll launches it, and the limit is not looked at again until the tree is in place.
    let first_poll = std::future::poll_fn(|context| Poll::Ready(run.as_mut().poll(context)));
    assert!(first_poll.await.is_pending());
    s.wait_for_json("pid").await?;
    s.processes().wait_for("sleep").await?;

    let error = run.await.unwrap_err();

    assert_eq!((error.kind(), error.verdict()), (ErrorKind::TimedOut, Verdict::Unproven));
    assert_says(&error, "stdout    first line");
    assert_says(&error, "sleep 600 (pid");
    assert!(is_gone(&std::fs::read_to_string(s.dir().join("pid"))?));
    Ok(())
}

#[harness::e2e]
async fn dropping_a_run_ends_its_tree(s: Scenario) -> Result {
    let pid = tokio::select! {
        _ = sh(&s, "sleep 600 & echo $! > pid; wait").run() => unreachable!(),
        pid = s.wait_for_json("pid") => pid?.to_string(),
    };
    Ok(s.eventually("the sleep is gone", || async { Ok(is_gone(&pid)) }).await?)
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_split_line_matches_and_an_old_one_does_not(s: Scenario) -> Result {
    let script = r#"trap 'exit 7' USR1; [ -e seen ] || printf lis; touch seen; while read word; do echo "$word"; done"#;
    let mut server = sh(&s, script).start().await?;
    s.eventually("the first half", || async { Ok(server.stdout() == "lis") }).await?;

    server.write_stdin("tening on 1\nlistening on 2\n").await?;
    assert_eq!(server.wait_for_line("listening").await?, "listening on 1");
    assert_eq!(server.wait_for_line("listening").await?, "listening on 2");
    server.signal(Signal::Usr1).await?;
    server.close_stdin();
    assert_eq!(server.wait().await?.status().code(), Some(7));

    server.restart(Signal::Kill).await?;
    server.close_stdin();
    assert_says(&server.wait_for_line("on 1").await.unwrap_err(), "(start 2) exited with code 0");
    Ok(())
}

#[harness::e2e]
async fn a_signal_to_the_group_reaches_children_as_ctrl_c_does(s: Scenario) -> Result {
    let script = "trap 'echo parent' INT; sh -c 'echo up; exec cat'; echo child ended with $?";
    let shell = sh(&s, script).ready(Ready::line("up")).start().await?;
    shell.processes().wait_for("cat").await?;

    shell.signal_group(Signal::Int).await?;

    assert_eq!(shell.wait().await?.stdout(), "up\nparent\nchild ended with 130\n");
    Ok(())
}

#[harness::e2e]
async fn awkward_orders_of_waiting_and_stopping_agree(s: Scenario) -> Result {
    let process = sh(&s, "printf 'no line feed'; exit 4").start().await?;

    let statuses = [process.wait().await?, process.wait().await?, process.stop().await?]
        .map(|output| output.status().code());

    assert_eq!(statuses, [Some(4); 3]);
    assert!(!process.is_running());
    assert_eq!(process.wait_for_line("feed").await?, "no line feed");
    assert_says(&process.signal(Signal::Hup).await.unwrap_err(), "before it could be sent SIGHUP");
    assert_says(&process.write_stdin("late").await.unwrap_err(), "cannot write to `sh`");
    Ok(())
}

#[harness::e2e]
async fn stop_reports_what_a_supervisor_abandons(s: Scenario) -> Result {
    let worker = "sh -c 'echo up; exec sleep 600' & ";
    let careless = sh(&s, &format!("{worker} wait")).ready(Ready::line("up"));
    let careful =
        sh(&s, &format!("trap 'kill $!; wait; exit' TERM; {worker} wait")).ready(Ready::line("up"));

    let abandoned = careless.start().await?.stop().await?.abandoned().to_vec();

    assert!(matches!(&abandoned[..], [only] if only.contains("sleep 600")), "{abandoned:?}");
    assert!(careful.start().await?.stop().await?.abandoned().is_empty());
    Ok(())
}

#[harness::e2e]
async fn a_child_that_is_busy_for_good_is_still_abandoned(s: Scenario) -> Result {
    let script = "sh -c 'echo up; while :; do :; done' spinner & wait";

    let output = sh(&s, script).ready(Ready::line("up")).start().await?.stop().await?;

    assert!(matches!(output.abandoned(), [only] if only.contains("spinner")), "{output:?}");
    Ok(())
}

/// With no grace at all, a handler is in the place of one that a loaded machine has not yet run.
#[harness::e2e]
#[case::brief_work("[ $i -lt 1000 ]", None)]
#[case::endless_work(":", Some(Signal::Kill.number()))]
async fn a_handler_gets_some_time_on_a_core_however_short_the_grace(
    s: Scenario,
    #[case] condition: &str,
    #[case] killed_by: Option<i32>,
) -> Result {
    let handler = format!("i=0; while {condition}; do i=$((i + 1)); done; exit 0");
    let server = sh(&s, &format!("trap '{handler}' TERM; echo up; read _")).grace(Duration::ZERO);

    let output = server.ready(Ready::line("up")).start().await?.stop().await?;

    assert_eq!(output.status().signal(), killed_by);
    Ok(())
}

#[harness::e2e]
async fn the_chosen_signal_and_its_grace_come_before_sigkill(s: Scenario) -> Result {
    let script = "trap 'touch flushed; exit 0' INT; trap '' TERM; echo up; read _";
    let server = sh(&s, script).ready(Ready::line("up"));

    let deaf = server.clone().grace(BRIEF).start().await?.stop().await?;
    assert_eq!(deaf.status().signal(), Some(Signal::Kill.number()));

    // A needless wait for this grace would time the test out.
    server.stop_signal(Signal::Int).grace(Duration::from_secs(600)).start().await?;
    s.finish().await?;
    assert!(s.dir().join("flushed").exists());
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn prints_its_profile(s: Scenario) -> Result {
    print!("{}", sh(&s, "echo profile=$LLVM_PROFILE_FILE secret=$SECRET.").run().await?.stdout());
    Ok(())
}

#[harness::e2e]
async fn coverage_settings_are_passed_on_and_other_variables_are_not(s: Scenario) -> Result {
    let inner = e2e::inner(&s, "prints_its_profile").arg("--nocapture");

    let output = inner.env("LLVM_PROFILE_FILE", "p.profraw").env("SECRET", "x").run().await?;

    assert!(
        output.stdout().contains(&format!("profile={}/p.profraw secret=.", s.dir().display())),
        "{output:?}"
    );
    Ok(())
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_daemon_belongs_to_the_command_that_launched_it(s: Scenario) -> Result {
    let port = s.port()?;
    let daemon = kv(&s, port).arg("--daemon").start().await?;
    assert!(daemon.is_running());

    daemon.signal(Signal::Term).await?;

    assert!(daemon.wait().await?.status().success());
    assert!(std::net::TcpStream::connect(port.addr()).is_err());
    Ok(())
}

#[harness::e2e]
async fn another_listener_on_the_port_is_not_readiness(s: Scenario) -> Result {
    let port = s.port()?;
    let _squatter = std::net::TcpListener::bind(port.addr())?;

    let error = kv(&s, port).start().await.unwrap_err();

    assert_says(&error, "`kv` exited with code 1");
    assert_says(&error, "cannot bind");
    assert_says(&error, "a process outside this command has that port");
    s.command("true").ready(Ready::port(port).any_owner()).start().await?;
    Ok(())
}

#[harness::e2e]
async fn a_socket_is_ready_only_when_the_tree_listens_on_it(s: Scenario) -> Result {
    let (ours, theirs) = (s.socket_path("ours"), s.socket_path("theirs"));
    let _squatter = std::os::unix::net::UnixListener::bind(&theirs)?;
    let server = s.command(harness::bin!("kv")).arg("listen");

    server.clone().arg(&ours).ready(Ready::socket(&ours)).start().await?;
    std::os::unix::net::UnixStream::connect(ours)?;

    let error = server
        .arg(s.socket_path("other"))
        .ready(Ready::socket(theirs))
        .timeout(BRIEF)
        .start()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    Ok(())
}

#[harness::e2e]
async fn a_file_counts_only_if_this_start_wrote_it(s: Scenario) -> Result {
    s.write("run/up", "")?;

    let stale = s.command("cat").ready(Ready::file("run/up")).timeout(BRIEF).start().await;
    assert_eq!(stale.unwrap_err().kind(), ErrorKind::TimedOut);

    let mut server = sh(&s, "echo >> starts; touch run/up; exec cat")
        .ready(Ready::file("run/up"))
        .start()
        .await?;
    server.restart(Signal::Kill).await?;
    assert_eq!(std::fs::read_to_string(s.dir().join("starts"))?, "\n\n");
    Ok(())
}

#[harness::e2e(snapshot = "../../snapshots")]
async fn a_closure_decides_readiness_and_its_probes_leave_no_evidence(s: Scenario) -> Result {
    let probe = sh(&s, "echo >> probes; [ $(wc -l < probes) -ge 3 ]");
    let ready = Ready::when(move || {
        let probe = probe.clone();
        async { Ok(probe.output().await?.status().success()) }
    });

    s.command("cat").ready(ready).start().await?;

    assert_eq!(std::fs::read_to_string(s.dir().join("probes"))?, "\n\n\n");
    let hung = Ready::when(std::future::pending);
    assert_says(&sh(&s, "exit 2").ready(hung).start().await.unwrap_err(), "exited with code 2");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
async fn leases_many_ports(s: Scenario) -> Result {
    let port = s.port()?;
    kv(&s, port).start().await?.restart(Signal::Kill).await?;
    // Nothing is bound to these, so only their leases keep another test off them.
    let ports: Vec<Port> = (0..100).map(|_| s.port()).collect::<Result<_, _>>()?;
    println!("leased {}", harness::json!(ports));
    s.wait_for_json(std::env::var("GO")?).await?;
    Ok(())
}

/// Of 1,600 ports drawn blindly from about 23,000, some 50 would be drawn twice.
#[harness::e2e]
async fn no_port_is_leased_twice_across_processes(s: Scenario) -> Result {
    let inner =
        e2e::inner(&s, "leases_many_ports").arg("--nocapture").env("GO", s.dir().join("go"));
    let (mut runners, mut ports) = (Vec::new(), std::collections::HashSet::<u16>::new());
    for _ in 0..16 {
        runners.push(inner.clone().start().await?);
    }

    for runner in &runners {
        let line = runner.wait_for_line("leased ").await?;
        ports.extend(serde_json::from_str::<Vec<u16>>(line.rsplit(' ').next().unwrap())?);
    }

    assert_eq!(ports.len(), 1600);
    s.write("go", "true")?;
    for runner in runners {
        assert!(runner.wait().await?.status().success());
    }
    Ok(())
}

#[harness::e2e]
async fn a_paused_clock_stalls_no_deadline(s: Scenario) -> Result {
    tokio::time::pause();
    assert_eq!(s.command("echo").run().await?.stdout(), "\n");
    assert_eq!(
        s.command("sleep").arg("600").timeout(BRIEF).run().await.unwrap_err().kind(),
        ErrorKind::TimedOut
    );
    Ok(())
}

#[harness::e2e]
async fn output_is_drained_while_the_body_blocks(s: Scenario) -> Result {
    nix::unistd::mkfifo(&s.dir().join("done"), nix::sys::stat::Mode::S_IRWXU)?;
    let _writer = sh(&s, "head -c 1000000 /dev/zero; echo yes > done").start().await?;
    assert_eq!(std::fs::read_to_string(s.dir().join("done"))?, "yes\n");
    Ok(())
}

mod trials {
    use super::*;

    #[harness::e2e(timeout = "5m")]
    async fn a_gibibyte_of_output_neither_blocks_nor_fills_memory(s: Scenario) -> Result {
        let output = sh(&s, "dd if=/dev/zero bs=65536 count=16384; printf end").run().await?;

        assert!(output.truncated() && output.stdout().ends_with("\0end"));
        let peak = fixtures::peak_memory();
        assert!(peak < 64 << 20, "{peak} bytes");
        Ok(())
    }
}
