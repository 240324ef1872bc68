//! The 300 supervised tests, each of them isolated.

bench::three_hundred! {
    #[harness::e2e(isolated)]
    fn runs_true() {
        assert!(std::process::Command::new("true").output().unwrap().status.success());
    }
}
