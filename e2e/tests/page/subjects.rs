//! The tests whose pages are looked at.

use e2e::etcd::Cluster;
use e2e::sh;
use harness::{Command, Fault, Ready, Result, Scenario, Signal};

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
    let script = r#"trap 'printf "\033[2J"; exit' HUP TERM
        printf '\033[1;31mFAILED\033[m \033[48;2;1;200;3mgreen\033[m \033[38;5;208morange\033[m \033[7minverse\033[m'; read _"#;
    sh(&s, script).terminal().start().await?.expect("inverse").await?;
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
async fn abort(s: Scenario) -> Result {
    let db = parrot(&s, "db").start().await?;
    db.write_stdin("die\n").await?;
    db.wait().await?;
    std::process::abort()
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
