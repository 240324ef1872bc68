//! The methods of `Scenario`, with their docs. Each leads to the crate that does the work.

mod ending;
mod evidence;
mod files;
mod programs;
mod waits;

#[cfg(feature = "attached")]
mod attached;
#[cfg(feature = "chaos")]
mod chaos;
#[cfg(feature = "clock")]
mod clock;
#[cfg(feature = "crash")]
mod crash;
#[cfg(feature = "deny")]
mod deny;
#[cfg(feature = "disk")]
mod disk;
#[cfg(feature = "duplex")]
mod duplex;
#[cfg(feature = "effects")]
mod effects;
#[cfg(feature = "history")]
mod history;
#[cfg(feature = "isolated")]
mod hosts;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "isolated")]
mod outside;
#[cfg(any(feature = "isolated", feature = "proxy"))]
mod partition;
#[cfg(feature = "proxy")]
mod proxy;
#[cfg(feature = "rng")]
mod rng;
#[cfg(feature = "soak")]
mod soak;
#[cfg(feature = "stub")]
mod stub;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tmux")]
mod tmux;
#[cfg(feature = "worker")]
mod worker;

use harness_base::without_feature;

without_feature!(
    "attached",
    "this needs harness's feature `attached`",
    crate::Scenario,
    [attached_command()]
);
without_feature!("chaos", "this needs harness's feature `chaos`", crate::Scenario, [chaos(nodes)]);
without_feature!("clock", "this needs harness's feature `clock`", crate::Scenario, [clock()]);
without_feature!(
    "crash",
    "this needs harness's feature `crash`",
    crate::Scenario,
    [crash_test(folder, command), crash_test_with(folder, workload)]
);
without_feature!(
    "deny",
    "this needs harness's feature `deny`",
    crate::Scenario,
    [deny_writes(path), deny_writes_fresh(name), deny_writes_fresh_in(workspace, name)]
);
without_feature!("disk", "this needs harness's feature `disk`", crate::Scenario, [disk(folder)]);
without_feature!(
    "duplex",
    "this needs harness's feature `duplex`",
    crate::Scenario,
    [duplex_worker()]
);
without_feature!("effects", "this needs harness's feature `effects`", crate::Scenario, [effects()]);
without_feature!(
    "history",
    "this needs harness's feature `history`",
    crate::Scenario,
    [history(model)]
);
without_feature!("http", "this needs harness's feature `http`", crate::Scenario, [service()]);
without_feature!(
    "isolated",
    "this needs harness's feature `isolated`",
    crate::Scenario,
    [host(name), link(from, to), outside()]
);
without_feature!("proxy", "this needs harness's feature `proxy`", crate::Scenario, [proxy(target)]);
#[cfg(not(feature = "isolated"))]
without_feature!(
    "proxy",
    "this needs harness's feature `proxy`, or `isolated` for hosts",
    crate::Scenario,
    [partition(one, other)]
);
without_feature!("rng", "this needs harness's feature `rng`", crate::Scenario, [rng()]);
without_feature!(
    "soak",
    "this needs harness's feature `soak`",
    crate::Scenario,
    [soak(app, rounds)]
);
without_feature!(
    "stub",
    "this needs harness's feature `stub`",
    crate::Scenario,
    [stub(name), stub_calls()]
);
without_feature!("tls", "this needs harness's feature `tls`", crate::Scenario, [https_service()]);
without_feature!("tmux", "this needs harness's feature `tmux`", crate::Scenario, [tmux()]);
without_feature!("worker", "this needs harness's feature `worker`", crate::Scenario, [worker()]);
