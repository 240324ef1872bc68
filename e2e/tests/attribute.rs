//! The attribute, on tests that pass.

use std::path::PathBuf;

use harness::{Blocking, Result, Scenario};
use rstest::fixture;

#[harness::e2e]
fn a_sync_test_needs_no_parameter() {
    assert!(std::env::temp_dir().starts_with(harness::scenario().dir().parent().unwrap()));
}

#[harness::e2e]
fn a_sync_test_can_run_commands(s: Scenario) -> Result {
    assert_eq!(s.command("echo").arg("hi").run().blocking()?.stdout(), "hi\n");
    Ok(())
}

#[harness::e2e]
async fn errors_pass_through_anyhow(s: Scenario) -> anyhow::Result<()> {
    let error = anyhow::Error::from(s.command("false").run().await.unwrap_err());
    anyhow::ensure!(error.is::<harness::Error>());
    Ok(())
}

#[harness::e2e]
#[should_panic(expected = "any")]
async fn should_panic_passes_on_a_panic() {
    panic!("any");
}

#[harness::e2e]
#[should_panic(expected = "needle")]
fn should_panic_matches_the_message() {
    panic!("a needle in hay");
}

#[harness::e2e]
#[cfg(any())]
fn a_test_that_is_configured_out_is_not_compiled() {
    no_such_function();
}

#[harness::e2e(flavor = "multi_thread", worker_threads = 3)]
async fn the_runtime_can_have_threads() {
    assert_eq!(tokio::runtime::Handle::current().metrics().num_workers(), 3);
}

mod outer {
    mod inner {
        #[harness::e2e]
        fn r#match() {
            assert!(std::env::args().any(|argument| argument.starts_with("outer::inner::")));
        }
    }
}

#[fixture]
fn config(#[from(harness::scenario)] s: Scenario) -> PathBuf {
    let built = s.dir().join("built");
    std::fs::create_dir(built).expect("a fixture is built once, in the body");
    s.write("config.toml", "answer = 42").unwrap()
}

#[fixture]
async fn greeting(#[from(harness::scenario)] s: Scenario) -> String {
    s.command("echo").arg("hello").run().await.unwrap().stdout().into()
}

#[harness::e2e]
async fn fixtures_can_take_the_scenario(
    s: Scenario,
    config: PathBuf,
    #[future(awt)] greeting: String,
) {
    assert_eq!(config, s.dir().join("config.toml"));
    assert_eq!(greeting, "hello\n");
}

#[harness::e2e(snapshot = "../../snapshots")]
#[case::one("1")]
#[case::two("2")]
#[case::three("3")]
#[case::four("4")]
#[case::five("5")]
async fn each_case_has_its_own_snapshots(s: Scenario, #[case] word: &str) -> Result {
    insta::assert_snapshot!(s.command("echo").arg(word).run().await?.stdout());
    Ok(())
}

#[harness::e2e]
fn values_make_a_matrix(_: Scenario, #[values(1, 2)] left: u8, #[values(3, 4)] right: u8) {
    let name = std::env::args().nth(1).unwrap();
    assert!(name.ends_with(&format!("left_{left}_{left}::right_{}_{right}", right - 2)), "{name}");
}

#[harness::e2e]
#[case::calm(false)]
#[should_panic(expected = "upset")]
#[case::upset(true)]
fn one_case_can_expect_a_panic(#[case] upset: bool) {
    assert!(!upset, "upset");
}
