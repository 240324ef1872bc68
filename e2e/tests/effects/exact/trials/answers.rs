//! Real programs whose behaviour in a crash is known: each unsafe one is caught, and no safe one accused.

use e2e::sh;
use harness::crash::CrashTest;
use harness::{Report, Result, Scenario};

use super::super::crash::{is_replaced, replacing, worst};

type Model = fn(CrashTest) -> CrashTest;

/// Kills, power loss, and disk errors. An answer of `-` leaves that one out.
fn models(answers: &str) -> impl Iterator<Item = (Model, &str)> {
    let models: [Model; 3] = [|it| it, CrashTest::power_loss, CrashTest::disk_errors];
    models.into_iter().zip(answers.split(' ')).filter(|(_, answer)| *answer != "-")
}

#[track_caller]
fn assert_worst(report: &Report, expected: &str) {
    assert_eq!(worst(report), expected, "{:?}: {report}", report.details()["crashes"]);
}

#[harness::e2e(requires = "sqlite3", timeout = "5m")]
#[case::delete_full("DELETE", "FULL", "held lost held")]
#[case::delete_extra("DELETE", "EXTRA", "held held -")]
#[case::delete_off("DELETE", "OFF", "held corrupt -")]
#[case::wal_full("WAL", "FULL", "held held held")]
#[case::wal_normal("WAL", "NORMAL", "held lost -")]
#[case::wal_off("WAL", "OFF", "held corrupt -")]
#[case::off_full("OFF", "FULL", "corrupt corrupt corrupt")]
#[case::off_off("OFF", "OFF", "corrupt corrupt -")]
async fn sqlite(
    s: Scenario,
    #[case] journal: &str,
    #[case] sync: &str,
    #[case] answers: &str,
) -> Result {
    let sqlite = || s.command("sqlite3").args(["-bail", "data/bank.db"]);
    let mode = format!("pragma journal_mode={journal}; pragma synchronous={sync};\n");
    let tables = "create table a(n); create table b(n); create table log(n); insert into a values(100); insert into b values(0);";
    let transfer = "begin; update a set n=n-1; update b set n=n+1; insert into log values(1); commit;\n.shell echo done\n";
    let look = "pragma integrity_check; select a.n + b.n, b.n - (select count(*) from log) from a, b; select n from b";

    for (model, expected) in models(answers) {
        sh(&s, "rm -rf data; mkdir data").run().await?;
        sqlite().arg(format!("{mode}{tables}")).run().await?;
        let transfers = sqlite().stdin(format!("{mode}{}", transfer.repeat(3)));

        let report = model(s.crash_test("data", transfers)).check(async |state| {
            let output = sqlite().arg(look).run().await?;
            let made = output.stdout().strip_prefix("ok\n100|0\n").ok_or(output.stdout())?;
            assert!(made.trim().parse::<usize>()? >= state.stdout().matches("done").count());
            Ok(())
        });
        assert_worst(&report.await, expected);
    }
    Ok(())
}

#[harness::e2e(requires = "git", timeout = "5m")]
#[case::as_it_comes("", "commit -qam two", "held corrupt held")]
#[case::with_every_fsync("all", "commit -qam two", "held corrupt -")]
async fn git(
    s: Scenario,
    #[case] fsync: &str,
    #[case] commit: &str,
    #[case] answers: &str,
) -> Result {
    let config = "[user]\nname = test\nemail = test@example.com\n[maintenance]\nauto = false\n";
    let fsync = if fsync.is_empty() { String::new() } else { format!("[core]\nfsync = {fsync}\n") };
    s.write(s.home().join(".gitconfig"), format!("{config}{fsync}"))?;
    let set_up = "rm -rf data; git init -q --template= data; cd data; echo 1 > a; echo 1 > b; git add .; git commit -qm one; echo 2 >> a; echo 3 >> b";
    let recover = "set -e; cd data; find .git -name '*.lock' -exec rm {} +; git fsck; git log --format=%s; git commit -qam three --allow-empty";

    for (column, (model, expected)) in models(answers).enumerate() {
        sh(&s, set_up).run().await?;
        let commit = s.command("git").args(commit.split(' ')).current_dir("data");

        let mut test = model(s.crash_test("data", commit));
        if column == 2 {
            // If the disk fills up while git writes the message, it commits the part that it has written.
            test = test.accept_if("write (failed) [dir]/data/.git/COMMIT_EDITMSG", "two");
        }

        let report = test.check(async |state| {
            let log = sh(&s, recover).run().await?;
            assert!(!state.exited() || log.stdout().contains("two\n"));
            Ok(())
        });
        assert_worst(&report.await, expected);
    }
    Ok(())
}

const NODE: &str = "const fs = require('fs'), fd = fs.openSync('data/t', 'w'); fs.writeFileSync(fd, fs.readFileSync('new'));";

#[harness::e2e(requires = ["node", "sed"], timeout = "5m")]
#[case::sed("sed -i y/o/n/ data/file", "held corrupt held")]
#[case::cp("cp new data/file", "corrupt corrupt corrupt")]
#[case::node_renames(r#"node -e "$1 fs.renameSync('data/t', 'data/file')""#, "held corrupt -")]
#[case::node_syncs_the_file(
    r#"node -e "$1 fs.fsyncSync(fd); fs.renameSync('data/t', 'data/file')""#,
    "held lost -"
)]
#[case::node_syncs_both(
    r#"node -e "$1 fs.fsyncSync(fd); fs.renameSync('data/t', 'data/file'); fs.fsyncSync(fs.openSync('data'))""#,
    "held held -"
)]
async fn replacing_a_file(s: Scenario, #[case] script: &str, #[case] answers: &str) -> Result {
    for (model, expected) in models(answers) {
        let report = is_replaced(&s, model(replacing(&s, sh(&s, script).arg(NODE))?)).await;
        assert_worst(&report, expected);
    }
    Ok(())
}
