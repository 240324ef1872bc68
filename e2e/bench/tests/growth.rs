//! One kind of work, `SIZE` times over. The benchmark runs each at two sizes, and compares their cost.

use harness::{Result, Scenario};

#[harness::e2e(timeout = "10m")]
async fn work(s: Scenario) -> Result {
    let (kind, size) = (std::env::var("KIND")?, std::env::var("SIZE")?.parse::<usize>()?);
    let mut cat = None;
    for number in 0..size {
        match kind.as_str() {
            "record" => s.record("key", number),
            "redact" => {
                s.redact(format!("job-{number}-x"), "job");
                s.record(&format!("key {number}"), format!("ran job-{number}-x"));
            }
            "stdin" => drop(s.command("true").stdin(vec![1; 1 << 20]).run().await?),
            "output" => {
                let flood = s.command("head").args(["-c", "10000000", "/dev/zero"]);
                flood.start().await?.wait().await?;
            }
            "live" => drop(s.command("cat").start().await?),
            "lines" => {
                if cat.is_none() {
                    cat = Some(s.command("cat").start().await?);
                }
                let cat = cat.as_ref().ok_or("no `cat`")?;
                cat.write_stdin(format!("INFO worker: job {number} is done\n")).await?;
                cat.wait_for_line(&format!("job {number} is done")).await?;
            }
            "ports" => drop(s.port()?.addr().to_string()),
            other => return Err(format!("unknown kind {other}").into()),
        }
    }
    s.finish().await?;
    println!("peak {}", fixtures::peak_memory());
    Ok(())
}
