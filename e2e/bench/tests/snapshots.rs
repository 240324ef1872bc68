//! 300 supervised tests, each with a snapshot.

bench::three_hundred! {
    #[harness::e2e(snapshot = "../target/snapshots")]
    async fn runs_true(s: harness::Scenario) {
        s.command("true").run().await.unwrap();
    }
}
