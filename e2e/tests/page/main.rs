//! `report.html`, the page of a failed test.

#[cfg(feature = "programs")]
mod browser;
mod index;
mod subjects;

use std::path::PathBuf;

use e2e::{assert_says, inner};
use harness::{Result, Scenario};

/// Runs a test of `subjects`, and returns the page that its report names.
async fn page_of(s: &Scenario, subject: &str) -> Result<PathBuf> {
    let report =
        inner(s, &format!("subjects::{subject}")).env("INSTA_UPDATE", "no").fails(101).await?;
    let named = report.stdout().lines().find_map(|line| line.strip_prefix("  page "));
    Ok(named.ok_or("the report names no page")?.trim_start().into())
}

#[harness::e2e]
async fn the_report_names_a_page_beside_the_evidence(s: Scenario) -> Result {
    let page = page_of(&s, "shop").await?;

    assert_eq!(page, s.dir().join("artifacts/page/subjects.shop/report.html"));
    assert!(page.with_file_name("evidence.json").exists());
    assert_says(s.read(page)?, "the order was lost");
    Ok(())
}

#[harness::e2e]
async fn the_file_has_no_secret_even_if_colours_divide_it(s: Scenario) -> Result {
    let page = s.read(page_of(&s, "hostile").await?)?;

    assert_says(&page, "[token]");
    for half in [&subjects::SECRET[..6], &subjects::SECRET[6..]] {
        assert!(!page.contains(half), "{half} is in the page");
    }
    Ok(())
}

#[harness::e2e]
async fn a_test_that_passes_writes_nothing(s: Scenario) -> Result {
    assert_says(inner(&s, "subjects::passes").run().await?.stdout(), " 1 passed");

    assert!(!s.dir().join("artifacts").exists());
    Ok(())
}

#[harness::e2e]
async fn an_ending_that_is_no_failure_follows_the_failures(s: Scenario) -> Result {
    let report = inner(&s, "subjects::namesakes").fails(101).await?;

    let parts =
        ["`sh` exited with code 3", "the test gives up", "also ", "`migrate` exited with code 0"];
    let (_, report) =
        report.stdout().split_once("\ne2e/tests/page/subjects.rs").ok_or("no report")?;
    let places = parts.map(|part| report.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{report}");
    assert_says(
        report,
        &format!("from      e2e/tests/page/subjects.rs:{}", subjects::THIRD_SERVER),
    );
    Ok(())
}

#[harness::e2e]
async fn the_ends_of_the_logs_outlive_the_tests_process(
    s: Scenario,
    #[values("exit", "kill")] death: &str,
) -> Result {
    let report = inner(&s, "subjects::dies").env("DEATH", death).fails(101).await?;

    assert_says(report.stdout(), "before the test reached its end");
    let log = |file: &str| s.read(format!("artifacts/page/subjects.dies/logs/{file}"));
    assert_eq!(log("001-echo.stdout")?, "[token]\n");
    assert_eq!(log("002-db.stdout")?, "up\nfarewell\n");
    let flood = log("003-awk.stdout")?;
    assert!(flood.ends_with("\n49999\n50000\n") && flood.len() > 50_000);
    Ok(())
}

#[cfg(all(target_os = "linux", feature = "programs"))]
mod exact {
    use harness::Value;

    use super::*;

    #[harness::e2e(isolated)]
    async fn each_fault_lasts_until_its_own_end(s: Scenario) -> Result {
        let page = s.read(page_of(&s, "faults").await?)?;

        let data = page.lines().find_map(|line| line.split_once(r#"json" id="data">"#));
        let data: Value =
            serde_json::from_str(data.ok_or("no data")?.1.trim_end_matches("</script>"))?;
        let mut changes = Vec::new();
        for span in data["spans"].as_array().ok_or("no spans")? {
            let [lane, text] = [2, 5].map(|field| span[field].as_str().unwrap());
            for (field, sign) in [(0, '+'), (1, '-')] {
                changes.push((span[field].as_f64().unwrap(), format!("{sign} {lane}: {text}")));
            }
        }
        changes.retain(|(at, _)| *at <= data["ended"].as_f64().unwrap());
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        assert_eq!(
            Vec::from_iter(changes.into_iter().map(|(_, change)| change)),
            [
                "+ a->b: delay 5ms",
                "+ b->a: delay 5ms",
                "+ a->b: loss 50%",
                "- a->b: loss 50%",
                "+ a->b: loss 25%",
                "- a->b: delay 5ms",
                "- a->b: loss 25%",
                "+ service: stopped",
                "- service: stopped",
                "+ db: power cut on a",
                "+ disk: power cut of [dir]/data",
                "- disk: power cut of [dir]/data",
                "- db: power cut on a",
            ]
        );
        Ok(())
    }
}
