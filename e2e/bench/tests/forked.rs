//! 300 tests under rusty-fork.

bench::three_hundred! {
    rusty_fork::rusty_fork_test! {
        #[test]
        fn runs_true() {
            assert!(std::process::Command::new("true").output().unwrap().status.success());
        }
    }
}
