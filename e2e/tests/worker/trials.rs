//! Long runs, in bounded memory.

use fixtures::peak_memory;
use harness::{Fault, Gate, Result, Scenario, json};

use crate::{close, launch, result};

#[harness::e2e(timeout = "300s")]
async fn a_hundred_thousand_frames_each_way_leave_a_bounded_transcript(s: Scenario) -> Result {
    let worker = s.worker();
    worker
        .on("echo")
        .times(100_000)
        .handle(|call| async move { Ok(call.reply(call.params().clone()).await?) });
    let before = peak_memory();

    let pump = s.command(harness::bin!("host-pump")).arg(worker.path()).arg("100000");
    assert_eq!(pump.run().await?.stdout(), "100000 replies, in order\n");

    let evidence = s.finish().await?;
    let launch = &evidence.stable()["fixtures"][0]["launches"][0];
    assert_eq!(launch["transcript"].as_array().map(Vec::len), Some(200));
    assert_eq!(launch["received_omitted"], 99_800);
    assert!(evidence.full().to_string().len() < 200_000);
    let growth = peak_memory() - before;
    println!("the test grew by {} KiB", growth >> 10);
    assert!(growth < 48 << 20, "the test grew by {growth} bytes");
    Ok(())
}

#[harness::e2e(timeout = "300s")]
fn a_flood_waits_for_its_host(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("flood").handle(|call| async move {
        for _ in 0..2000 {
            call.send([harness::Frame::raw(vec![b'x'; 100_000])]).await?;
        }
        call.exit(0);
        Ok(())
    });
    let (mut host, before) = (launch(&worker)?, peak_memory());

    host.notify("flood")?;

    assert_eq!(std::io::copy(host.stdout(), &mut std::io::sink())?, 200_000_000);
    assert!(peak_memory() - before < 48 << 20);
    close(host);
    Ok(())
}

#[harness::e2e(timeout = "300s")]
fn more_launches_than_a_process_may_have_descriptors(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("who").handle(|call| async move { Ok(call.reply(call.launch()).await?) });
    let descriptors = || std::fs::read_dir("/dev/fd").map(Iterator::count);
    let before = descriptors()?;

    for number in 1..=300 {
        let mut host = launch(&worker)?;
        assert_eq!(result(&mut host, "who")?, number);
        close(host);
    }

    assert!(descriptors()? < before + 30);
    Ok(())
}

#[harness::e2e(timeout = "300s")]
async fn waiting_calls_have_a_limit(s: Scenario) -> Result {
    let worker = s.worker();
    worker.on("work").fault(Fault::Hold(Gate::new()).always());
    let input = format!("{}\n", json!({ "jsonrpc": "2.0", "method": "work" })).repeat(10_001);

    let output = s.command(worker.path()).stdin(input).output().await?;

    assert_eq!(output.status().code(), Some(1));
    assert_eq!(worker.finish().await.reasons(), ["too-many-calls"]);
    Ok(())
}
