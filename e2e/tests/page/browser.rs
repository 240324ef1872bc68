//! The pages in headless Chromium. `clients/page/checks.ts` has what is done with each.

use harness::{Result, Scenario};

use crate::{page_of, subjects};

const BROWSER: &str = "chromium-headless-shell";

async fn browse(s: &Scenario, subject: &str, check: &str) -> Result {
    let page = page_of(s, subject).await?;
    let package = std::env::var("CARGO_MANIFEST_DIR")?;
    let browser = s.command("sh").args(["-c", "command -v $0", BROWSER]).run().await?;
    let node = s.command("node").arg(package + "/clients/page/dist/browse.js");
    // The browser's sockets need a short path.
    let node = node.env("TMPDIR", s.socket_path("t").parent().ok_or("no folder")?);
    node.arg(browser.stdout().trim_end()).arg(page).args([check, subjects::SECRET]).run().await?;
    Ok(())
}

#[harness::e2e(requires = ["node", "chromium-headless-shell"], timeout = "3m")]
#[case::it_leads_with_the_first_cause_and_links_each_to_its_moment("shop", "causes")]
#[case::each_process_and_fixture_has_a_lane("shop", "lanes")]
#[case::logs_are_merged_filtered_and_searched("shop", "logs")]
#[case::it_works_by_keyboard("shop", "keyboard")]
#[case::it_is_readable_in_light_and_dark("shop", "themes")]
#[case::text_stays_text_and_secrets_hidden("hostile", "hostile")]
#[case::the_causes_need_no_script("hostile", "without-scripts")]
#[case::a_screen_has_its_grid_and_readable_colours("screen", "screen")]
#[case::a_snapshot_has_its_difference("snapshot", "snapshot")]
#[case::a_test_that_timed_out_has_its_logs("timeout", "timeout")]
#[case::a_test_that_aborted_has_its_logs("dies", "abort")]
#[case::namesakes_are_told_apart_and_each_fault_has_a_bar("namesakes", "namesakes")]
#[case::long_texts_are_whole_or_their_cuts_shown("wordy", "cuts")]
#[case::it_fits_a_narrow_window_and_a_phone("shop", "narrow")]
async fn page(s: Scenario, #[case] subject: &str, #[case] check: &str) -> Result {
    browse(&s, subject, check).await
}

mod trials {
    #[harness::e2e(requires = ["node", "chromium-headless-shell"], timeout = "3m")]
    async fn ten_thousand_events_and_ten_mebibytes_make_few_elements(
        s: harness::Scenario,
    ) -> harness::Result {
        super::browse(&s, "large", "large").await
    }
}

mod exact {
    use harness::{Result, Scenario};

    #[harness::e2e(requires = ["node", "chromium-headless-shell"], timeout = "3m")]
    async fn a_crash_is_shown_among_the_calls_of_its_run(s: Scenario) -> Result {
        super::browse(&s, "crash", "crash").await
    }

    #[harness::e2e(requires = ["node", "chromium-headless-shell"], timeout = "3m")]
    async fn a_history_opens_on_its_offending_operations(s: Scenario) -> Result {
        super::browse(&s, "stale_read", "history").await
    }

    #[harness::e2e(requires = ["node", "chromium-headless-shell", "etcd", "etcdctl"], timeout = "4m")]
    async fn a_cluster_has_a_lane_for_each_node(s: Scenario) -> Result {
        super::browse(&s, "a_read_sees_the_last_write", "cluster").await
    }
}
