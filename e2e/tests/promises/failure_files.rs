//! The copy of a failed test's files has what is likeliest to explain it, and replaces only its own.

use harness::{Result, Scenario};

use crate::{case, fails, files_of, inner, passes};

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn writes_a_lot(s: Scenario) -> Result {
    s.write("uv.lock", "locked")?;
    s.write("data/log/server.log", "served")?;
    s.write("big.log", "x".repeat(10 << 20) + "the end")?;
    s.write(s.home().join(".cache/tool/debug.log"), "at home")?;
    s.write(std::env::temp_dir().join("trace"), "in tmp")?;
    // Newer, and more than the limits on entries and bytes.
    for number in 0..1200 {
        s.write(format!(".venv/lib/package-{}/module-{number}.py", number % 40), "pass")?;
        s.write(format!("data/base/{number}"), "row")?;
    }
    for number in 0..12 {
        std::fs::File::create(s.dir().join(format!("data/wal-{number}")))?.set_len(16 << 20)?;
    }
    Err("on purpose")?
}

#[harness::e2e]
async fn small_files_and_the_ends_of_logs_survive_beside_large_trees(s: Scenario) -> Result {
    fails(inner(&s, "failure_files::writes_a_lot", "")).await?;

    let folder = files_of(&s, "failure_files::writes_a_lot");
    for (file, end) in [
        ("work/uv.lock", "locked"),
        ("work/data/log/server.log", "served"),
        ("work/big.log", "the end"),
        ("home/.cache/tool/debug.log", "at home"),
        ("tmp/trace", "in tmp"),
    ] {
        assert!(std::fs::read_to_string(folder.join(file))?.ends_with(end), "{file}");
    }
    let sizes = s
        .command("sh")
        .args(["-c", "find work home tmp | wc -l; find work -type f -exec cat {} + | wc -c"]);
    let sizes = sizes.current_dir(folder).run().await?;
    let sizes: Vec<usize> =
        sizes.stdout().split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    assert!(sizes[0] <= 1000 && sizes[1] <= 32 << 20, "{sizes:?}");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
fn ends_as_told() {
    assert_eq!(case(), "pass");
}

#[harness::e2e]
async fn only_a_folder_with_our_mark_is_removed(
    s: Scenario,
    #[values("notes", "evidence.json")] name: &str,
) -> Result {
    let test = "failure_files::ends_as_told";
    let theirs = s.write(files_of(&s, test).join(name), "mine")?;
    let folders = || s.dir().join("artifacts/promises").read_dir().unwrap().count();

    fails(inner(&s, test, "fail")).await?;
    assert_eq!(folders(), 2);
    passes(inner(&s, test, "pass")).await?;

    assert_eq!((folders(), s.read(theirs)?), (1, "mine".into()));
    Ok(())
}
