//! See [`fixtures::servers`].

fn main() -> std::process::ExitCode {
    fixtures::servers::main()
}

#[cfg(test)]
#[harness::e2e]
async fn the_attribute_works_in_a_binary(s: harness::Scenario) -> harness::Result {
    assert_eq!(s.command("echo").arg("bin").run().await?.stdout(), "bin\n");
    Ok(())
}
