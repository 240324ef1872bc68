//! 300 supervised tests, each with a snapshot.

bench::three_hundred! {
    #[harness::e2e(snapshot = "../target/snapshots")]
    fn runs_true() {
        assert!(std::process::Command::new("true").output().unwrap().status.success());
    }
}
