//! No test can tell which others its runner has run before it.

use e2e::{assert_says, is_alive, runner};
use harness::{Result, Scenario};

use crate::sh;

const SECRET: &str = "the-first-tests-secret";

/// What a command has from its warden, after that warden's PID.
const INHERITED: &str =
    "echo $PPID $(ulimit -n) $(cut -d ' ' -f 19 /proc/self/stat) $(cat /proc/self/oom_score_adj)";

/// Does to its warden and its command's what `HARM` says, and then prints how a command starts.
#[harness::e2e]
#[case::first(true)]
#[case::second(false)]
#[ignore = "another test runs it"]
async fn takes_its_turn(s: Scenario, #[case] is_first: bool) -> Result {
    let warden = std::os::unix::process::parent_id();
    let before = sh(&s, INHERITED).run().await?;
    println!("\nturn {warden} {}", before.stdout());
    if is_first {
        s.secret(SECRET);
        s.write("file", "")?;
        let harm = std::env::var("HARM")?;
        sh(&s, &format!("for pid in $PPID {warden}; do {harm}; done")).run().await?;
    } else {
        assert!(!s.dir().join("file").exists());
        assert_eq!(s.normalize(SECRET), SECRET);
        let missing = s.command(SECRET).run().await.unwrap_err();
        assert_eq!(missing.kind(), harness::ErrorKind::NoSuchProgram);
        assert_says(missing, SECRET);
        let seen = s.processes().journal().await?;
        assert!(seen.is_empty(), "{seen:?}");
    }
    Ok(())
}

/// For each of the two tests: its warden, its command's warden, and what that command has inherited.
async fn turns(s: &Scenario, harm: &str) -> Result<[(u32, u32, String); 2]> {
    let both = runner(s).args(["isolation::takes_its_turn", "--test-threads=1", "--nocapture"]);
    let output = both.env("HARM", harm).run().await?;
    let parse = |line: &str| {
        let mut words = line.strip_prefix("turn ")?.splitn(3, ' ');
        Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?.to_owned()))
    };
    let turns = Vec::from_iter(output.stdout().lines().filter_map(parse));
    assert!(turns.iter().all(|turn| !is_alive(turn.0) && !is_alive(turn.1)), "a warden is left");
    turns.try_into().map_err(|turns| format!("not two turns: {turns:?}").into())
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn measures_its_folders(s: Scenario) -> Result {
    let folders = [s.dir(), s.home(), &std::env::temp_dir(), &s.socket_path("a")]
        .map(|it| it.as_os_str().len());
    assert_eq!(folders, [45, 45, 44, 46]);
    sh(&s, "mkdir plain").unprivileged().run().await?;
    assert_eq!(s.tree(".")?.to_string(), "plain/\n");
    Ok(())
}

#[harness::e2e]
#[case::short("a", "755")]
#[case::longer("abcdefg", "755")]
#[case::too_long("as-long-as-the-one-that-macos-gives", "755")]
#[case::odd("é $x", "755")]
#[case::closed("a", "700")]
#[case::of_a_group("a", "2775")]
async fn the_folders_are_alike_under_any_tmpdir(
    s: Scenario,
    #[case] name: &str,
    #[case] mode: &str,
) -> Result {
    let temp = e2e::temp_folder(&s)?.join(name);
    s.command("mkdir").args(["-m", mode]).arg(&temp).run().await?;
    crate::passes(e2e::inner(&s, "isolation::measures_its_folders").env("TMPDIR", temp))
        .await
        .map(drop)
}

mod exact {
    use super::*;

    #[harness::e2e]
    async fn each_test_has_its_own_warden_which_ends_with_its_runner(s: Scenario) -> Result {
        let [first, second] = turns(&s, "true").await?;
        assert_ne!(first.0, second.0);
        Ok(())
    }

    #[cfg(feature = "programs")]
    #[harness::e2e(requires = ["prlimit", "renice"])]
    #[case::limited("prlimit --pid $pid --nofile=99:99")]
    #[case::reniced("renice -n 19 -p $pid")]
    #[case::first_to_be_killed("echo 999 > /proc/$pid/oom_score_adj")]
    async fn a_change_to_a_warden_reaches_no_later_test(s: Scenario, #[case] harm: &str) -> Result {
        let [first, second] = turns(&s, harm).await?;
        assert_eq!(first.2, second.2);
        Ok(())
    }
}
