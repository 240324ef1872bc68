//! A stub is the test binary, so this one holds nothing but the harness.

use std::time::Instant;

use bench::{median, row};
use harness::{Result, Scenario};

#[harness::e2e(timeout = "5m")]
async fn stub_calls(s: Scenario) -> Result {
    const CALLS: u32 = 200;
    let stub = s.stub("git")?;
    stub.on(["rev-parse", "HEAD"]).stdout("abc123\n");
    let script = s.write("git", "#!/bin/sh\necho abc123\n")?;
    let calls = format!(
        r#"i=0; while [ $i -lt {CALLS} ]; do "$0" rev-parse HEAD; i=$((i + 1)); done > /dev/null"#
    );
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        for (program, times) in [(stub.path(), &mut ours), (&script, &mut theirs)] {
            let began = Instant::now();
            s.command("sh").args(["-c", &calls]).arg(program).run().await?;
            times.push(began.elapsed() / CALLS);
        }
    }
    row("a stub call", median(ours), "a `#!/bin/sh` stub", median(theirs), "at most 2");
    Ok(())
}
