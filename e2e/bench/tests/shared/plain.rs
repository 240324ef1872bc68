bench::three_hundred! {
    #[test]
    fn runs_true() {
        assert!(std::process::Command::new("true").output().unwrap().status.success());
    }
}
