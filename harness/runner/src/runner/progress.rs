//! Tells how far a test with many runs has got.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use harness_base::{Test, text};

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Progress {
    name: String,
    began: Instant,
    told: Option<Instant>,
}

impl Progress {
    pub(super) fn new(test: &Test) -> Self {
        Self { name: test.name(), began: Instant::now(), told: None }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Says nothing if it has spoken a moment ago.
    pub(super) fn update(&mut self, news: &str) {
        if self.told.is_none_or(|told| told.elapsed() >= INTERVAL) {
            self.tell(news);
        }
    }

    pub(super) fn tell(&mut self, news: &str) {
        self.told = Some(Instant::now());
        show(&format!("{}: {news} ({})", self.name, text::duration(self.elapsed())));
    }
}

/// Prints past libtest's capture, and in one piece, since other tests print too.
pub(super) fn show(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}
