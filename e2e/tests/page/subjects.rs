//! The tests whose pages are looked at.

use std::time::Duration;

use e2e::etcd::Cluster;
use e2e::sh;
use harness::history::Register;
use harness::{Command, Fault, Process, Ready, Result, Scenario, Signal};

pub const SECRET: &str = "Zq9w7KxV41pM";
const MARKUP: &str = "</script><!--<script></pre><i><img src=x onerror=document.title=1>{{}}";

/// Says what it is told, and dies of `die`.
fn parrot(s: &Scenario, name: &str) -> Command {
    let script = r#"echo up; while read word; do [ $word != die ] || { echo disk on fire >&2; exit 3; }; echo $word; done"#;
    sh(s, script).name(name).ready(Ready::line("up"))
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn passes(s: Scenario) -> Result {
    parrot(&s, "db").start().await?;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn shop(s: Scenario) -> Result {
    let (db, api) = (parrot(&s, "db").start().await?, parrot(&s, "api").start().await?);
    parrot(&s, "api").start().await?;
    for (process, word) in [(&db, "one"), (&api, "two"), (&db, "three"), (&api, "four")] {
        process.write_stdin(format!("{word}\n")).await?;
        process.wait_for_line(word).await?;
    }
    s.stub("git")?.on(["push"]).fault(Fault::refuse("rejected"));
    sh(&s, "! git push").run().await?;
    let link = s.proxy(s.port()?).await?;
    link.cut().await?;
    link.heal().await?;
    let _ = link.finish().await.verdict();
    println!("said by the test");
    db.write_stdin("die\n").await?;
    s.eventually("the end of db", || async { Ok(!db.is_running()) }).await?;
    panic!("the order was lost");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn hostile(s: Scenario) -> Result {
    let script = r#"printf 'bell\a turned\342\200\256 \033[2Jcleared\n%s\n' "$1"
        printf '%s%s\n%s\033[31m%s\033[m\n%s\033[K%s\n' $A $B $A $B $A $B"#;
    let print = sh(&s, script).arg(MARKUP).env("A", &SECRET[..6]).env("B", &SECRET[6..]);
    s.command("echo").arg(SECRET).run().await?;
    s.secret(SECRET);
    print.clone().name(MARKUP).run().await?;
    print.terminal().size(100, 10).start().await?.wait().await?;
    s.mark(&format!("{MARKUP} {SECRET}"));
    s.record(MARKUP, [MARKUP, SECRET]);
    println!("{MARKUP} {SECRET}");
    panic!("{MARKUP} {SECRET}");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn screen(s: Scenario) -> Result {
    // It clears the screen when it is told to end.
    let script = r#"trap 'printf "\033[2J"; exit 0' HUP TERM
        printf '\033[1;31mFAILED\033[m \033[48;2;1;200;3mgreen\033[m \033[38;5;208morange\033[m \033[7minverse\033[m\n'
        printf '\033[38;5;17mnavy\033[m \033[38;5;230mcream\033[m \033[48;5;230mlit\033[m \033[8mconcealed\033[m\n'
        printf '│abcdefghijklmnopqrstuvwxyz0123456789ab│\n│日本語のテキストと한국어와中文字符测试│\n'
        printf '│🚀🎉✅ e\314\201 שלום ⠋⠙⠹ ★☂ \033[40G│\n'
        printf '%039d語 wraps\nname? ' 0; read _"#;
    sh(&s, script).terminal().size(40, 10).start().await?.expect("name?").await?;
    panic!("it says FAILED");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn snapshot() {
    insta::assert_snapshot!("same\nnew", @"same\nold");
}

#[harness::e2e(timeout = "10s")]
#[ignore = "fails on purpose; another test runs it"]
async fn timeout(s: Scenario) -> Result {
    parrot(&s, "db").start().await?.wait_for_line("never").await?;
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn dies(s: Scenario) -> Result {
    s.command("echo").arg(SECRET).run().await?;
    s.secret(SECRET);
    let db = parrot(&s, "db").start().await?;
    s.command("awk").arg("BEGIN { for (n = 1; n <= 50000; n++) print n }").run().await?;
    db.write_stdin("farewell\n").await?;
    db.wait_for_line("farewell").await?;
    match std::env::var("DEATH").as_deref() {
        Ok("exit") => std::process::exit(0),
        Ok("kill") => Ok(nix::sys::signal::raise(nix::sys::signal::SIGKILL)?),
        _ => std::process::abort(),
    }
}

async fn server(s: &Scenario, port: &str) -> Result<Process> {
    let server = sh(s, "echo up; read _; exit 3").args(["--port", port]);
    Ok(server.ready(Ready::line("up")).start().await?)
}

pub const THIRD_SERVER: u32 = line!() + 8;
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn namesakes(s: Scenario) -> Result {
    let migrate = s.command("true").name("migrate").start().await?;
    s.eventually("the migration", || async { Ok(!migrate.is_running()) }).await?;
    let first = server(&s, "7001").await?;
    let mut second = server(&s, "7002").await?;
    let third = server(&s, "7003").await?;
    for region in ["east", "west"] {
        parrot(&s, &format!("注文-database-replica-of-the-{region}")).start().await?;
    }
    let to_db = s.proxy(7001_u16).await?;
    let to_cache = s.proxy(6379_u16).await?;

    to_db.delay(Duration::from_millis(80)).await?;
    to_db.to_server().blackhole().await?;
    first.pause().await?;
    to_db.to_client().heal().await?;
    first.resume().await?;
    second.restart(Signal::Kill).await?;
    to_db.heal().await?;
    for proxy in [to_db, to_cache] {
        let _ = proxy.finish().await.verdict();
    }

    third.write_stdin("die\n").await?;
    s.eventually("its end", || async { Ok(!third.is_running()) }).await?;
    panic!("the test gives up");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn wordy(s: Scenario) -> Result {
    let awk = |program: &str| s.command("awk").arg(format!("BEGIN {{ {program} }}"));
    s.command("echo").arg("the first of many").run().await?;
    let lines = r#"for (n = 0; n < 11000; n++) printf "line %-5d %092d\n", n, n"#;
    awk(lines).name("whole").run().await?;
    awk(r#"for (n = 0; n < 3000; n++) printf "0123456789"; print " far right""#).run().await?;
    let cut =
        awk(r#"for (n = 0; n < 300; n++) printf "cut %05d\n", n"#).name("cut").output_limit(1000);
    assert!(cut.run().await?.truncated());
    for _ in 0..70 {
        s.command("echo").arg("filler").run().await?;
    }
    let rows = String::from_iter((0..2500).map(|number| format!("row {number}\n")));
    insta::assert_snapshot!(rows, @"old");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn large(s: Scenario) -> Result {
    for part in 0..10 {
        let lines = format!("for (n = {part}0000; n <= {part}9999; n++)");
        let print = format!(r#"BEGIN {{ {lines} printf "line %-5d %092d\n", n, n }}"#);
        let awk = s.command("awk").arg(print).start().await?;
        (0..998).for_each(|n| s.mark(&format!("step {part}.{n}")));
        awk.wait().await?;
    }
    panic!("it has printed a lot");
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn crash(s: Scenario) -> Result {
    s.write("data/config", "old\n")?;
    let save =
        sh(&s, "echo new > data/next && mv data/next data/config && echo saved").name("save");
    let report = s.crash_test("data", save).power_loss().check(|_| async {
        let config = s.read("data/config")?;
        assert!(config == "old\n" || config == "new\n", "the config is {config:?}");
        Ok(())
    });
    Ok(report.await.held()?)
}

/// In the middle of a long history, one read returns an old value.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn stale_read(s: Scenario) -> Result {
    let (db, history) = (parrot(&s, "db").start().await?, s.history(Register));
    let busy = |count: usize| {
        for number in 0..count {
            history.begin(number % 12, Register::write("other", number)).ok(());
        }
    };
    busy(6000);
    let chaos = s.chaos([&db]).replay(&["at 0s for 0.1s: pause db"]);
    let workload = async {
        loop {
            chaos.note_answer();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    chaos.during(Duration::from_millis(100), workload).await?;
    history.begin("writer", Register::write("色", MARKUP)).ok(());
    history.begin("writer", Register::write("色", "blue")).ok(());
    history.begin("refused", Register::write("other", 0)).fail();
    drop(history.begin("silent", Register::write("other", 0)));
    history.begin("reader", Register::read("色")).ok(MARKUP);
    busy(6000);
    Ok(())
}

/// The README's picture is of this page. A read that needs no quorum can be stale.
#[harness::e2e(timeout = "2m")]
#[ignore = "fails on purpose; another test runs it"]
async fn a_read_sees_the_last_write(s: Scenario) -> Result {
    let mut cluster = Cluster::start(&s).await?;
    let old = s.eventually("a leader", || cluster.leader_among(&[0, 1, 2])).await?;
    let rest = [(old + 1) % 3, (old + 2) % 3];
    s.eventually("a write", || cluster.ask(old, &["put", "colour", "red"])).await?;
    cluster.nodes[rest[0]].restart(Signal::Kill).await?;
    s.eventually("its return", || cluster.ask(rest[0], &["get", "colour"])).await?;

    s.partition([&cluster.nodes[old]], rest.map(|n| &cluster.nodes[n])).await?;
    let new = s.eventually("another leader", || cluster.leader_among(&rest)).await?;
    s.eventually("a write", || cluster.ask(new, &["put", "colour", "blue"])).await?;
    s.mark("wrote blue");

    let read =
        cluster.ask(old, &["get", "colour", "--consistency=s", "--print-value-only"]).await?;
    assert_eq!(read.unwrap_or_default().trim(), "blue", "n{old} answered with an old value");
    Ok(())
}

#[harness::e2e(isolated)]
#[ignore = "fails on purpose; another test runs it"]
async fn faults(s: Scenario) -> Result {
    let (a, b, disk) = (s.host("a")?, s.host("b")?, s.disk("data")?);
    let mut db = parrot(&s, "db").on_host(&a).on_disk(&disk).start().await?;
    let service = s.service().await?;

    s.link(&a, &b).both_ways().delay(Duration::from_millis(5)).await?;
    s.link(&a, &b).loss(0.5).await?;
    s.link(&a, &b).loss(0.25).await?;
    s.link(&a, &b).heal().await?;
    service.stop().await?;
    service.start().await?;
    disk.power_cut().await?;
    db.restart(Signal::Kill).await?;
    std::process::abort()
}
