//! `index.html`, which lists a run's failures.

use e2e::{assert_says, inner, inner_under};
use harness::{Command, Result, Scenario};

const INDEX: &str = "artifacts/index.html";
const STALE: &str = "from an earlier run";

/// Fails if `FAIL` is set.
#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
fn numbered(#[values(1, 2, 3, 4, 5, 6)] number: u8) {
    assert!(std::env::var_os("FAIL").is_none(), "<i>number {number}");
}

#[harness::e2e(requires = ["no-such-tool"])]
#[ignore = "fails on purpose; another test runs it"]
fn lacks_a_tool() {}

fn name(number: u8) -> String {
    format!("index::numbered::number_{number}_{number}")
}

fn all(s: &Scenario) -> Command {
    e2e::runner(s).arg("index::numbered")
}

/// The items of the latest run, and those of earlier ones.
fn listed(s: &Scenario) -> Result<[usize; 2]> {
    let index = s.read(INDEX)?;
    let (latest, earlier) = index.split_once("<section").ok_or("the index has one part")?;
    Ok([latest, earlier].map(|part| part.matches("<li>").count()))
}

fn page(s: &Scenario, number: u8) -> Result<String> {
    Ok(s.read(format!("artifacts/page/{}/report.html", name(number).replace("::", ".")))?)
}

#[harness::e2e]
async fn a_run_names_one_index_that_links_to_each_page(s: Scenario) -> Result {
    let run = all(&s).env("FAIL", "1").fails(101).await?;

    let named =
        format!("The failures of this run are listed in {}\n", s.dir().join(INDEX).display());
    assert_eq!(run.stderr(), named);
    let index = s.read(INDEX)?;
    assert_says(&index, "6 failures in the latest run");
    assert_says(&index, "&lt;i>number 6");
    let links = Vec::from_iter(index.split("href=\"").skip(1).filter_map(|it| it.split_once('"')));
    assert_eq!(links.len(), 6);
    for (link, _) in links {
        assert!(!s.read(format!("artifacts/{link}"))?.contains(STALE));
    }
    Ok(())
}

#[harness::e2e]
async fn its_date_is_todays(s: Scenario) -> Result {
    let year = || s.command("date").args(["-u", "+<time>%Y-%m-%d %H:"]).run();
    let before = year().await?;

    inner(&s, &name(1)).env("FAIL", "1").fails(101).await?;

    let (after, index) = (year().await?, s.read(INDEX)?);
    assert!([before, after].iter().any(|it| index.contains(it.stdout().trim_end())), "{index}");
    Ok(())
}

#[harness::e2e]
async fn later_runs_mark_what_they_have_not_repeated(s: Scenario) -> Result {
    all(&s).env("FAIL", "1").fails(101).await?;

    inner(&s, &name(1)).env("FAIL", "1").fails(101).await?;
    assert_eq!(listed(&s)?, [1, 5]);
    assert!(!page(&s, 1)?.contains(STALE));

    assert_eq!(inner(&s, &name(2)).run().await?.stderr(), "");
    assert_eq!(listed(&s)?, [0, 5]);
    for number in [1, 6] {
        assert_eq!(page(&s, number)?.matches(STALE).count(), 1);
    }

    all(&s).run().await?;
    assert!(!s.dir().join(INDEX).exists());
    Ok(())
}

#[harness::e2e]
async fn a_failure_without_a_page_is_listed(s: Scenario) -> Result {
    inner(&s, "index::lacks_a_tool").fails(101).await?;

    let index = s.read(INDEX)?;
    assert_says(&index, "requires `no-such-tool`");
    assert!(!index.contains("href"));
    Ok(())
}

#[harness::e2e]
async fn the_users_own_index_stays(s: Scenario) -> Result {
    s.write(INDEX, "mine")?;

    let run = inner(&s, &name(1)).env("FAIL", "1").fails(101).await?;
    assert_says(run.stderr(), "artifacts/harness-index.html");
    inner(&s, &name(1)).run().await?;

    assert_eq!(s.read(INDEX)?, "mine");
    assert!(!s.dir().join("artifacts/harness-index.html").exists());
    Ok(())
}

mod exact {
    use super::*;

    /// A shell under the tool's name starts them all at once.
    #[harness::e2e]
    async fn the_processes_of_one_run_share_an_index(
        s: Scenario,
        #[values("cargo", "cargo-nextest")] tool: &str,
    ) -> Result {
        std::os::unix::fs::symlink("/bin/sh", s.dir().join(tool))?;
        let script =
            r#"for n in 1 2 3 4 5 6; do "$0" "$@" index::numbered::number_${n}_$n & done; wait"#;
        let tool = s.command(s.dir().join(tool)).args(["-c", script]);

        inner_under(&s, tool, "none").env("FAIL", "1").run().await?;

        assert_eq!(listed(&s)?, [6, 0]);
        Ok(())
    }
}
