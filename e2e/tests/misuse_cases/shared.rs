use harness::{Result, Scenario};

#[harness::shared(snapshot)]
fn option_of_a_test() -> Result {
    Ok(())
}

#[harness::shared]
fn with_a_parameter(_: Scenario, name: String) -> Result<String> {
    Ok(name)
}

#[harness::shared]
fn without_a_result(_: Scenario) {}

fn main() {}
