//! With no features, each marked line must have one error, which names that feature.

use harness::Attached; // attached
use harness::DeniedTarget; // deny
use harness::DuplexWorker; // duplex
use harness::Mcp; // mcp
use harness::Service; // http
use harness::Soak; // soak
use harness::Stub; // stub
use harness::Tmux; // tmux
use harness::Worker; // worker
use harness::crash::State; // crash
use harness::effects::Kind; // effects
use harness::proxy::Proxy; // proxy
use harness::terminal::Screen; // terminal

#[harness::e2e(isolated)] // isolated
fn alone() {}

#[harness::e2e]
fn cases(#[values(1, 2)] _number: u8) {} // rstest
