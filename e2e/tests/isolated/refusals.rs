//! Where a test cannot be isolated, it does not run.

use e2e::assert_says;
use harness::{Result, Scenario};

use crate::machines::{inner_on, need_user_namespaces};

const DOCKER: &str = "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                      --security-opt systempaths=unconfined\n";

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
fn speaks() {
    println!("the test has run");
}

#[harness::e2e(isolated)]
#[case::apparmor(
    "apparmor",
    "AppArmor",
    "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0\n"
)]
#[case::seccomp("docker's seccomp", "a seccomp filter", DOCKER)]
#[case::covered_proc("docker's proc", "is covered", DOCKER)]
#[case::limit(
    "no user namespaces",
    "user.max_user_namespaces is 0",
    "sudo sysctl -w user.max_user_namespaces=65536\n"
)]
async fn it_fails_with_the_cure_or_is_skipped(
    s: Scenario,
    #[case] machine: &str,
    #[case] cause: &str,
    #[case] cure: &str,
) -> Result {
    need_user_namespaces(&s).await?;
    let runner = inner_on(&s, machine, "refusals::speaks").arg("--show-output");

    let failed = runner.clone().fails(101).await?;
    let skipped = runner.env("HARNESS_SKIP_MISSING", "1").run().await?;

    for part in ["this test cannot be isolated here", cause, cure] {
        assert_says(failed.stdout(), part);
    }
    assert_says(skipped.stderr(), "SKIPPED refusals::speaks: it cannot be isolated here");
    assert_says(skipped.stderr(), cause);
    assert!(![failed, skipped].iter().any(|it| it.stdout().contains("the test has run")));
    Ok(())
}

#[harness::e2e(isolated)]
async fn a_mishap_is_never_skipped(s: Scenario) -> Result {
    let runner = inner_on(&s, "short of memory", "refusals::speaks");

    let output = runner.env("HARNESS_SKIP_MISSING", "1").fails(101).await?;

    assert_says(output.stdout(), "cannot isolate the test: cannot make namespaces");
    Ok(())
}

#[harness::e2e]
async fn the_runners_own_process_is_refused(s: Scenario) -> Result {
    let runner = e2e::inner(&s, "refusals::speaks").env("HARNESS_IN_PROCESS", "1");

    let output = runner.fails(101).await?;

    assert_says(output.stdout(), "HARNESS_IN_PROCESS=1 cannot run an isolated test");
    Ok(())
}
