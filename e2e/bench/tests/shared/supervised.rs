bench::three_hundred! {
    #[harness::e2e]
    fn runs_true() {
        assert!(std::process::Command::new("true").output().unwrap().status.success());
    }
}
