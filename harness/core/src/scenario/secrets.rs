//! How a test says what is a secret, and what is none.

use std::fmt::Display;

use harness_base::secret;

use super::Scenario;

impl Scenario {
    pub fn secret(&self, value: &dyn Display) {
        secret::declare(&value.to_string(), true);
        // The runner must have it before the test may print it.
        self.await_warden();
    }

    pub fn reveal(&self, value: &dyn Display) {
        secret::declare(&value.to_string(), false);
        self.await_warden();
    }
}
