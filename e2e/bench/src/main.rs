//! Measures every figure in `docs/speed.md`, each beside what it is compared with.
//!
//! Name parts to run only those: `tests`, `isolated`, `inside`, `effects`, `disks`, `clock`, `hosts`, `history`, `shared`, `growth`, `matrix`, `page`, `build`.

mod builds;

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use bench::{median, row};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const ROUNDS: usize = 7;

fn main() {
    let wanted: Vec<String> = env::args().skip(1).collect();
    println!("| Work | harness | Compared with | Ratio | Aim |\n|---|---|---|---|---|");
    for (name, part) in [
        ("tests", per_test as fn()),
        ("isolated", isolated),
        ("inside", inside),
        ("effects", || print_rows("effects")),
        ("disks", || print_rows("disks")),
        ("clock", || print_rows("clock")),
        ("hosts", hosts),
        ("history", || print_rows("history")),
        ("shared", shared),
        ("growth", growth),
        ("matrix", matrix),
        ("page", page),
        ("build", builds::measure),
    ] {
        if wanted.is_empty() || wanted.iter().any(|part| part == name) {
            part();
        }
    }
}

fn cargo(dir: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new("cargo");
    command.args(arguments.split(' ')).current_dir(dir);
    command
}

fn run(command: &mut Command) -> (Duration, String) {
    let began = Instant::now();
    let output = command.output().expect("the program starts");
    let (time, stdout) = (began.elapsed(), String::from_utf8_lossy(&output.stdout));
    assert!(
        output.status.success(),
        "{command:?} failed:\n{stdout}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    (time, stdout.into())
}

/// A suite's binary, to be run without cargo's start-up.
fn suite(name: &str) -> Command {
    let (_, messages) = run(&mut cargo(
        HERE,
        &format!("test --no-run --message-format=json-render-diagnostics --test {name}"),
    ));
    let messages =
        messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let built = messages
        .into_iter()
        .find(|message| message["target"]["name"] == name)
        .expect("the suite is built");
    let mut command = Command::new(built["executable"].as_str().expect("a path"));
    command.current_dir(HERE);
    command
}

/// The median time of each command. They take turns, so that a slow moment hits them all.
fn race<const N: usize>(mut commands: [Command; N]) -> [Duration; N] {
    let rounds: Vec<[Duration; N]> =
        (0..ROUNDS).map(|_| commands.each_mut().map(|command| run(command).0)).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()))
}

fn per_test() {
    let nextest = |name| {
        let all = format!("nextest run --test {name}");
        [cargo(HERE, &all), cargo(HERE, &format!("{all} --no-tests=pass no-such-test"))]
    };
    run(suite("snapshots").env("INSTA_UPDATE", "always"));
    let ([all, none], [all_large, none_large]) = (nextest("plain"), nextest("plain_large"));
    let [ours, commanded, snapshots, large, plain, forked] =
        ["supervised", "commanded", "snapshots", "supervised_large", "plain", "forked"].map(suite);
    let [ours, commanded, snapshots, large, plain, forked, all, none, all_large, none_large] =
        race([ours, commanded, snapshots, large, plain, forked, all, none, all_large, none_large])
            .map(|time| time / 300);
    row("a test that runs `true`", ours, "nextest", all - none, "at most 0.6");
    row("the same", ours, "plain libtest", plain, "");
    row("the same", ours, "rusty-fork", forked, "");
    row("the same, async and through `s.command`", commanded, "nextest", all - none, "at most 0.7");
    row("the same, with `snapshot`", snapshots, "nextest", all - none, "");
    row("the same, in a 200 MB binary", large, "nextest", all_large - none_large, "");
}

/// What `isolated` adds. One test runs at a time, so that no wait hides behind another's work.
fn isolated() {
    let alone = ["isolated", "supervised"].map(|name| {
        let mut tests = suite(name);
        tests.arg("--test-threads=1");
        tests
    });
    let nextest = ["isolated", "supervised"]
        .map(|name| cargo(HERE, &format!("nextest run --test-threads=1 --test {name}")));
    for (work, commands) in
        [("what `isolated` adds to a test", alone), ("the same, under nextest", nextest)]
    {
        let [isolated, usual] = race(commands).map(|time| time / 300);
        row(work, isolated.saturating_sub(usual), "the aim", Duration::from_millis(3), "at most 1");
    }
}

fn inside() {
    ["inside", "stub"].into_iter().for_each(print_rows);
}

/// Runs a suite whose tests each print their own rows.
fn print_rows(name: &str) {
    let (_, printed) = run(suite(name).args(["--test-threads=1", "--show-output"]));
    printed.lines().filter(|line| line.starts_with("| ")).for_each(|line| println!("{line}"));
}

fn hosts() {
    let [many, few] = race(["50", "5"].map(|size| {
        let mut test = suite("hosts");
        test.env("SIZE", size);
        test
    }));
    row("a test with 50 hosts", many, "5 hosts", few, "at most 12");
}

fn shared() {
    let [shared, copied, own] = race(["shared", "copied", "own"].map(|server| {
        let mut tests = suite("databases");
        tests.env("SERVER", server);
        tests
    }));
    row(
        "20 tests on one shared PostgreSQL",
        shared,
        "`initdb` and a server each",
        own,
        "at most 0.2",
    );
    row("the same", shared, "a shared template and a server each", copied, "");
}

/// The processor time of all the children that have been waited for, with their own.
fn childrens_time() -> Duration {
    // SAFETY: the structure holds only integers, and `getrusage` fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    time(usage.ru_utime) + time(usage.ru_stime)
}

fn growth() {
    let mut test = suite("growth");
    test.arg("--nocapture");
    for (kind, size, what) in [
        ("record", 1000, "records with one key"),
        ("redact", 1000, "redactions, each with a record"),
        ("stdin", 100, "commands with 1 MiB of stdin"),
        ("output", 10, "finished starts with 10 MB of output"),
        ("live", 50, "live processes"),
        ("lines", 1000, "waits for different lines"),
        ("ports", 1000, "leased ports"),
    ] {
        let mut measure = |size: usize| {
            let before = childrens_time();
            let (_, printed) = run(test.env("KIND", kind).env("SIZE", size.to_string()));
            let peak =
                printed.lines().find_map(|line| line.split_once("peak ")?.1.parse::<u64>().ok());
            (childrens_time() - before, peak.expect("a peak") >> 20)
        };
        let rounds: Vec<_> = (0..5).map(|_| [measure(size), measure(10 * size)]).collect();
        let [usual, large] =
            [0, 1].map(|index| median(rounds.iter().map(|it| it[index].0).collect()));
        let [(_, usual_peak), (_, large_peak)] = rounds[0];
        let work = format!("CPU time for {} {what} (peak memory {large_peak} MiB)", 10 * size);
        row(&work, large, &format!("{size} ({usual_peak} MiB)"), usual, "at most 12");
    }
}

fn matrix() {
    let (_, printed) = run(&mut cargo(
        Path::new(HERE).join(".."),
        "test --test containment matrix -- --show-output",
    ));
    let millis = printed
        .lines()
        .filter_map(|line| line.strip_prefix("clean after ")?.strip_suffix(" ms")?.parse().ok());
    let times: Vec<Duration> = millis.map(Duration::from_millis).collect();
    let work = format!("the slowest of the {} containment cells", times.len());
    row(
        &work,
        times.into_iter().max().expect("cells"),
        "the promise",
        Duration::from_secs(3),
        "at most 1",
    );
}

fn page() {
    let (e2e, artifacts) = (Path::new(HERE).join(".."), Path::new(HERE).join("target/page"));
    let mut fails = cargo(&e2e, "test --test page -- --ignored --exact subjects::large");
    fails.env("HARNESS_ARTIFACTS", &artifacts).output().expect("cargo starts");
    let browse =
        "node clients/page/dist/browse.js $(command -v chromium-headless-shell) \"$0\" times";
    let mut node = Command::new("sh");
    node.args(["-c", browse])
        .arg(artifacts.join("page/subjects.large/report.html"))
        .current_dir(e2e);
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| run(&mut node).1));
    let works = [
        "opening a page with 10,000 events and 10 MiB of logs",
        "searching it",
        "going to another event",
    ];
    for (index, work) in works.iter().enumerate() {
        let millis = rounds.iter().filter_map(|it| it.lines().nth(index)?.parse::<f64>().ok());
        let time = median(millis.map(|it| Duration::from_secs_f64(it / 1000.0)).collect());
        println!("| {work} | {time:.2?} | | | |");
    }
}
