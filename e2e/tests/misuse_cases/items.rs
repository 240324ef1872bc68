#[harness::e2e]
struct NotAFunction;

#[harness::e2e]
#[tokio::test]
async fn a_test_twice() {}

#[harness::e2e]
#[serial_test::serial]
#[timeout(std::time::Duration::from_secs(1))]
fn two_attributes_that_cannot_work() {}

#[harness::e2e]
#[should_panic(expect = "typo")]
fn bad_should_panic() {}

#[harness::e2e]
fn borrowed(s: &harness::Scenario) {}

#[harness::e2e]
fn generic<T>() {}

impl NotAFunction {
    #[harness::e2e]
    fn method(&self) {}
}

fn main() {
    harness::bin!("no-such-binary");
}
