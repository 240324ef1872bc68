#[harness::e2e(timeot = "1s")]
fn unknown() {}

#[harness::e2e(timeout = "soon")]
fn not_a_duration() {}

#[harness::e2e(timeout)]
fn no_value() {}

#[harness::e2e(trace = true)]
fn needless_value() {}

#[harness::e2e(snapshot, snapshot)]
fn twice() {}

#[harness::e2e(requires = ["git", ""])]
fn empty() {}

#[harness::e2e(flavor = "fast")]
async fn unknown_flavor() {}

#[harness::e2e(flavor = "multi_thread")]
fn flavor_without_async() {}

#[harness::e2e(worker_threads = 2)]
async fn threads_without_flavor() {}

fn main() {}
