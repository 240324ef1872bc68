//! Hosts in other languages launch the duplex worker unchanged.
#![cfg(feature = "programs")]

use fixtures::hosts::{NODE_HOST, PYTHON_HOST};
use harness::{Directive, Result, Scenario, json};

const HEARD: &str = "one\n€\nexit 3\necho:😀\nstatus 0\n";

fn directive() -> String {
    Directive::new().data("one").data("€").exit_code(3).echo_input().into()
}

#[harness::e2e(requires = "python3", snapshot = "../../../snapshots")]
async fn python_launches_it(s: Scenario) -> Result {
    let (fake, host) = (s.duplex_worker()?, s.write("host.py", PYTHON_HOST)?);

    let output = s.command("python3").arg(host).arg(fake.path()).arg(directive()).run().await?;

    assert_eq!(output.stdout(), HEARD);
    Ok(())
}

#[harness::e2e(requires = "node", snapshot = "../../../snapshots")]
#[case::spawn("spawn")]
#[case::fork_with_exec_path("fork")]
async fn node_launches_it(s: Scenario, #[case] how: &str) -> Result {
    let (fake, host) = (s.duplex_worker()?, s.write("host.cjs", NODE_HOST)?);

    let output =
        s.command("node").arg(host).arg(how).arg(fake.path()).arg(directive()).run().await?;

    assert_eq!(output.stdout(), HEARD);
    Ok(())
}

#[harness::e2e(requires = "node", snapshot = "../../../snapshots")]
async fn a_host_that_can_only_fork_a_script_launches_it_through_one(s: Scenario) -> Result {
    let (fake, host) = (s.duplex_worker()?, s.write("host.cjs", NODE_HOST)?);
    let shim = format!(
        r#"const {{ status }} = require("node:child_process").spawnSync({}, {{ stdio: "inherit" }});
        process.exit(status ?? 1);"#,
        json!(fake.path())
    );
    let shim = s.write("worker.cjs", shim)?;

    let output =
        s.command("node").arg(host).arg("fork-script").arg(shim).arg(directive()).run().await?;

    assert_eq!(output.stdout(), HEARD);
    Ok(())
}
