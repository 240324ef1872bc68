//! A marker at a path that the test has chosen.

use harness::{ErrorKind, Result, Scenario};

use crate::sh;

#[harness::e2e]
#[case::read_after_the_run(r#"eval "$0"; cat out/done"#, &[])]
#[case::forged(r#"echo > out/done; eval "$0"; true"#, &["marker-forged"])]
#[case::its_folder_removed(r#"rmdir out; eval "$0"; true"#, &["marker-altered"])]
async fn it_is_judged_there(s: Scenario, #[case] script: &str, #[case] reasons: &[&str]) -> Result {
    let attached = s.attached_command().marker("out/done").start().await?;

    let output = sh(&s, script).arg(attached.shell_command()).run().await?;

    assert_eq!(attached.marker_path(), s.dir().join("out/done"));
    assert_eq!(attached.finish().await.reasons(), reasons);
    assert_eq!(output.stdout() == attached.marker_contents(), reasons.is_empty());
    Ok(())
}

#[harness::e2e]
async fn a_path_that_is_taken_or_is_not_the_tests_own_is_refused(s: Scenario) -> Result {
    s.write("there", "")?;
    std::os::unix::fs::symlink("..", s.dir().join("up"))?;
    let first = s.attached_command().marker("mine").start().await?;

    for path in ["there", "mine", "../marker", "up/marker", "new/../../marker"] {
        let refusal = s.attached_command().marker(path).start().await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Refused, "{path}");
    }

    sh(&s, r#"eval "$0"; true"#).arg(first.shell_command()).run().await?;
    Ok(())
}
