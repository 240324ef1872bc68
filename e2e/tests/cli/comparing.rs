//! `==` on outputs and trees, and what a failed `assert_eq!` shows.

use e2e::{assert_says, failure_of, sh};
use harness::{Result, Scenario};

#[harness::e2e]
async fn outputs_are_equal_by_status_and_streams(s: Scenario) -> Result {
    let scripts = ["echo a", "echo b", "printf a", "echo a >&2", "echo a; exit 1"];
    let mut outputs = Vec::new();
    for script in scripts {
        let output = sh(&s, script).output().await?;
        assert!(output.code().is_some() && !outputs.contains(&output), "{script}");
        // This one's status is known through the other's.
        assert_eq!(sh(&s, script).output().await?, output);
        outputs.push(output);
    }
    Ok(())
}

#[harness::e2e]
#[should_panic(expected = "cannot compare an output whose stdout was not captured")]
async fn outputs_that_went_to_one_file_are_not_equal(s: Scenario) {
    let echo = |word| s.command("echo").arg(word).stdout_to("out").run();
    assert_eq!(echo("a").await.unwrap(), echo("b").await.unwrap());
}

#[harness::e2e]
#[should_panic(expected = "cannot compare an output whose stdout was not captured")]
async fn an_output_that_went_to_a_file_is_not_unequal(s: Scenario) {
    let echo = s.command("echo");
    assert_ne!(echo.clone().run().await.unwrap(), echo.stdout_to("out").run().await.unwrap());
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn compares_two_failures(s: Scenario) -> Result {
    assert_eq!(sh(&s, "exit 2").output().await?, sh(&s, "exit 2").output().await?);
    Ok(())
}

#[harness::e2e]
async fn two_runs_that_fail_alike_are_no_pass(s: Scenario) -> Result {
    assert_says(failure_of(&s, "comparing::compares_two_failures").await?, "never checked that");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn unequal_outputs(s: Scenario) -> Result {
    s.env("API_TOKEN", "sk-4f9a1c77e0");
    let old = sh(&s, "seq 3000; echo late >&2").run().await?;
    let script = r#"seq 3000 | sed "s/^2500$/& /"; echo $API_TOKEN >&2; exit 1"#;
    assert_eq!(old, sh(&s, script).fails(1).await?, "the new version differs");
    Ok(())
}

#[harness::e2e]
async fn unequal_outputs_show_their_lines(s: Scenario) -> Result {
    let report = failure_of(&s, "comparing::unequal_outputs").await?;
    assert_says(&report, "failed: the new version differs\ndifferences (- left, + right):\n");
    assert_says(&report, "-status: exit 0\n+status: exit 1\n----- stdout -----\n@@ -2497,7");
    assert_says(&report, " 2499\n-2500\n+2500\\u{20}\n 2501\n");
    assert_says(&report, "----- stderr -----\n@@ -1,1 +1,1 @@\n-late\n+[token]\n");
    assert!(!report.contains("Output {") && !report.contains("4f9a1c"), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn unequal_trees(s: Scenario) -> Result {
    sh(&s, "seq 3000 > big; echo same > same; : > gone; echo a > small; : > tool").run().await?;
    let before = s.tree(".")?;
    sh(&s, "echo end >> big; rm gone; mkdir new; echo b > small; chmod +x tool").run().await?;
    // On a thread, whose panic takes another way into the report.
    let _ = std::thread::spawn(move || assert_eq!(before, s.tree(".").unwrap())).join();
    Ok(())
}

#[harness::e2e]
async fn unequal_trees_show_their_entries_and_lines(s: Scenario) -> Result {
    let report = failure_of(&s, "comparing::unequal_trees").await?;
    assert_says(&report, "   3000\n  +end\n- gone (empty)\n+ new/\n");
    assert_says(&report, "~ small\n  @@ -1,1 +1,1 @@\n  -a\n  +b\n");
    assert_says(&report, "- tool (empty)\n+ tool (executable, empty)\n");
    assert!(!report.contains("| same"), "{report}");
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn fails_after_a_harmless_comparison(s: Scenario) -> Result {
    let (a, b) = (sh(&s, "echo a").run().await?, sh(&s, "echo b").run().await?);
    let dump = format!("{a:?}");
    assert_ne!(a, b);
    assert_eq!(format!("{a:?}"), dump);
    assert_eq!(a.stdout(), b.stdout());
    Ok(())
}

#[harness::e2e]
async fn an_earlier_comparison_leaves_no_diff(s: Scenario) -> Result {
    let report = failure_of(&s, "comparing::fails_after_a_harmless_comparison").await?;
    assert_says(&report, r#"left: "a\n""#);
    assert!(!report.contains("differences"), "{report}");
    Ok(())
}
