//! Observed programs beside strace, and crash tests.

use std::time::{Duration, Instant};

use bench::{median, row};
use harness::{Command, Result, Scenario};

const ROUNDS: usize = 7;
/// The calls that the harness stops too, less those that it stops only for some arguments.
const CALLS: &str = "--trace=open,openat,openat2,creat,mkdir,mkdirat,mknod,mknodat,symlink,symlinkat,link,linkat,\
    unlink,unlinkat,rmdir,rename,renameat,renameat2,write,writev,pwrite64,pwritev,pwritev2,sendfile,splice,\
    copy_file_range,truncate,ftruncate,fallocate,fsync,fdatasync,sync,syncfs,msync,chmod,fchmod,fchmodat,\
    chown,lchown,fchown,fchownat,utimensat,connect,bind,sendto,sendmsg,sendmmsg";

fn sh(s: &Scenario, script: &str) -> Command {
    s.command("sh").args(["-c", script])
}

#[harness::e2e(timeout = "10m")]
#[case(
    "git adding and committing 500 files",
    "git init -q; for n in $(seq 500); do echo $n > $n; done",
    "git add . && git -c user.name=a -c user.email=a@example.com commit -qm all"
)]
#[case(
    "gcc on one file",
    "printf '#include <%s.h>\\n' stdio stdlib string math > a.c; echo 'int main() { puts(\"\"); }' >> a.c",
    "gcc -O2 a.c"
)]
#[case(
    "Python with 8 imports",
    "ln -s \"$(python3 -c 'import sys; print(sys.executable)')\" python",
    "./python -c 'import argparse, asyncio, decimal, json, logging, sqlite3, subprocess, tempfile'"
)]
#[case(
    "200 transactions of SQLite",
    "sqlite3 db 'create table t(n)'; for n in $(seq 200); do echo \"insert into t values($n);\"; done > sql",
    "sqlite3 db < sql"
)]
async fn observed(
    s: Scenario,
    #[case] work: &str,
    #[case] set_up: &str,
    #[case] script: &str,
) -> Result {
    let mut times: [Vec<Duration>; 3] = Default::default();
    for round in 0..3 * ROUNDS {
        sh(&s, &format!("rm -rf run; mkdir run; cd run; {set_up}")).run().await?;
        let began = Instant::now();
        let effects = (round % 3 == 0).then(|| s.effects());
        let command = match &effects {
            Some(effects) => {
                sh(&s, script).observed_by(&effects.writes_only(["run"]).deny_reads("keys"))
            }
            None if round % 3 == 1 => sh(&s, script),
            None => s.command("strace").args([
                "-fy",
                "--seccomp-bpf",
                "-o../trace",
                CALLS,
                "sh",
                "-c",
                script,
            ]),
        };
        command.current_dir("run").run().await?;
        if let Some(effects) = effects {
            effects.finish().await.held()?;
        }
        times[round % 3].push(began.elapsed());
    }
    let [ours, native, strace] = times.map(median);
    row(&format!("{work}, observed"), ours, "strace", strace, "at most 1.25");
    row("the same", ours, "not observed", native, "");
    Ok(())
}

/// Reads stop only while a fault on them is in force. Here it waits for a file that is read last.
#[harness::e2e(timeout = "10m")]
async fn reads(s: Scenario) -> Result {
    s.write("data", vec![7; 5 << 20])?;
    s.write("last", "text")?;
    let mut times: [Vec<Duration>; 3] = Default::default();
    for round in 0..3 * ROUNDS {
        let mut command = sh(&s, "dd if=data of=/dev/null bs=512; cat last || true");
        if round % 3 > 0 {
            let effects = s.effects();
            if round % 3 == 2 {
                effects.fail("read", "last", "EIO");
            }
            command = command.observed_by(&effects);
        }
        let began = Instant::now();
        command.run().await?;
        times[round % 3].push(began.elapsed());
    }
    let [native, observed, with_fault] = times.map(median);
    row("dd of 10,000 blocks, observed", observed, "not observed", native, "");
    row("the same while a read fault is in force", with_fault, "observed", observed, "");
    Ok(())
}

/// The time of a whole crash test of three transfers, beside `others` files of `size` bytes, and its states.
async fn sweep(s: &Scenario, others: usize, size: usize) -> Result<(Duration, u64)> {
    let sqlite = || s.command("sqlite3").arg("data/db");
    sh(s, "rm -rf data; mkdir data").run().await?;
    for number in 0..others {
        s.write(format!("data/others/{number}"), vec![7; size])?;
    }
    let tables = "create table a(n); create table b(n); create table log(n); insert into a values(9); insert into b values(0)";
    sqlite().arg(tables).run().await?;
    let transfer = "begin; update a set n=n-1; update b set n=n+1; insert into log values(1); commit;\n.shell echo done\n";
    let transfers = sqlite().stdin(format!("pragma synchronous=EXTRA;\n{}", transfer.repeat(3)));

    let began = Instant::now();
    let report = s.crash_test("data", transfers).power_loss().check(async |state| {
        let look = "pragma integrity_check; select a.n + b.n from a, b; select count(*) from log";
        let output = sqlite().arg(look).run().await?;
        let made = output.stdout().strip_prefix("ok\n9\n").ok_or("it is corrupt")?;
        assert!(made.trim().parse::<usize>()? >= state.stdout().lines().count());
        Ok(())
    });
    let report = report.await;
    report.held()?;
    Ok((began.elapsed(), report.details()["states"].as_u64().ok_or("no count")?))
}

#[harness::e2e(timeout = "10m")]
async fn sweeps(s: Scenario) -> Result {
    let (mut times, mut states): ([Vec<Duration>; 4], _) = Default::default();
    for _ in 0..ROUNDS {
        for (times, (others, size)) in
            times.iter_mut().zip([(0, 0), (100, 50_000), (100, 500_000), (1000, 50_000)])
        {
            let (time, count) = sweep(&s, others, size).await?;
            times.push(time);
            states = count;
        }
    }
    let [alone, usual, larger, more] = times.map(median);
    let work = format!("a crash test of SQLite with power loss ({states} states)");
    row(&work, alone, "the aim", Duration::from_secs(3), "at most 1");
    row("the same beside 100 files of 50 MB in all", larger, "of 5 MB", usual, "about 1");
    row("the same beside 1,000 files of 50 MB in all", more, "100 of 5 MB", usual, "about 1");
    Ok(())
}

/// The CPU time for each state of a crash test that appends `size` records, to one file or to one each.
async fn cost_of_a_state(s: &Scenario, file: &str, size: usize) -> Result<Duration> {
    sh(s, "rm -rf data; mkdir data; echo start > data/first").run().await?;
    let script = format!(
        "for n in $(seq {size}); do printf %0100d $n >> data/{file}; sync data/{file}; done"
    );

    let began = bench::cpu_time();
    let report = s.crash_test("data", sh(s, &script)).power_loss().check(async |_| {
        assert_eq!(s.read("data/first")?, "start\n");
        Ok(())
    });
    let report = report.await;
    report.held()?;
    Ok((bench::cpu_time() - began) / report.details()["states"].as_u64().ok_or("no count")? as u32)
}

#[harness::e2e(timeout = "10m")]
#[case("files", "$n", 70)]
#[case("appends", "log", 200)]
async fn states(
    s: Scenario,
    #[case] what: &str,
    #[case] file: &str,
    #[case] size: usize,
) -> Result {
    let mut costs: [Vec<Duration>; 2] = Default::default();
    for _ in 0..3 {
        for (costs, size) in costs.iter_mut().zip([size, 10 * size]) {
            costs.push(cost_of_a_state(&s, file, size).await?);
        }
    }
    let [few, many] = costs.map(median);
    let work = format!("CPU for each state of a crash test, with {} {what}", 10 * size);
    row(&work, many, &format!("with {size}"), few, "at most 12");
    Ok(())
}
