//! `report.html`, the page of a failed test.

#[cfg(feature = "programs")]
mod browser;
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
