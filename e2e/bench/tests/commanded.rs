//! 300 async tests that run `true` as a command, which has a warden of its own.

bench::three_hundred! {
    #[harness::e2e]
    async fn runs_true(s: harness::Scenario) {
        s.command("true").run().await.unwrap();
    }
}
