//! 300 tests under rusty-fork.

#[macro_use]
extern crate rusty_fork;

bench::three_hundred! {
    rusty_fork_test! {
        #[test]
        fn runs_true() {
            assert!(std::process::Command::new("true").output().unwrap().status.success());
        }
    }
}
