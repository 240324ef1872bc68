//! What is too large, or too raw, to stand in the stable evidence. A digest stands there instead.
//!
//! The digest is of what the evidence would have shown, so a port, a folder or a secret does not vary it.
//! That takes keeping the bytes. Those that there is no room for count as they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use harness_base::evidence::{DIGEST, Placeholders, stable};
use harness_base::files;
use harness_core::scenario::Scenario;
use serde_json::Value;

use super::exact::exact_json;

/// How much is kept of one thing, and of all in a test.
const MAX_KEPT: usize = 16 << 20;
const BUDGET: usize = 64 << 20;

#[derive(Default)]
struct Spent(AtomicUsize);

#[derive(Clone, Default)]
pub struct Bulk {
    kept: Arc<Vec<u8>>,
    /// What has come since it ran out of room: a hash of the whole words, and the bytes after them.
    rest: Option<(u64, Vec<u8>)>,
}

impl Bulk {
    pub fn of(scenario: &Scenario, bytes: &[u8]) -> Self {
        let mut bulk = Self::default();
        bulk.push(scenario, bytes);
        bulk
    }

    pub fn push(&mut self, scenario: &Scenario, mut bytes: &[u8]) {
        if self.rest.is_none() {
            let wanted = bytes.len().min(MAX_KEPT - self.kept.len());
            let spent = scenario.extension::<Spent>().0.fetch_add(wanted, Relaxed);
            let kept;
            (kept, bytes) = bytes.split_at(wanted.min(BUDGET.saturating_sub(spent)));
            Arc::make_mut(&mut self.kept).extend_from_slice(kept);
        }
        if !bytes.is_empty() {
            // Unoptimised, SHA-256 would hold up a large upload for seconds.
            let (hash, pending) = self.rest.get_or_insert((1, Vec::new()));
            pending.extend_from_slice(bytes);
            let (words, odd) = pending.as_chunks();
            for word in words {
                *hash = (*hash ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                *hash ^= *hash >> 32;
            }
            *pending = odd.to_vec();
        }
    }

    /// What reads `[sha256:..]` in the stable form.
    pub fn digest(&self, scenario: &Scenario) -> Value {
        let Self { kept, rest } = self.clone();
        digest(scenario, move |placeholders| {
            let mut shown = match documents(&kept) {
                Some(values) if !values.is_empty() => {
                    stable::sort_key(&values.into(), placeholders).into_bytes()
                }
                _ => placeholders.for_digest(&kept),
            };
            if let Some((hash, odd)) = &rest {
                shown.extend(hash.to_le_bytes().iter().chain(odd));
            }
            shown
        })
    }
}

/// The objects and arrays that `bytes` hold, if they hold nothing else.
fn documents(bytes: &[u8]) -> Option<Vec<Value>> {
    let (mut stream, mut all) = (serde_json::Deserializer::from_slice(bytes).into_iter(), vec![]);
    loop {
        let start = stream.byte_offset();
        let Some(value) = stream.next() else { return Some(all) };
        value.ok().filter(|it: &Value| it.is_object() || it.is_array())?;
        all.push(exact_json(&bytes[start..stream.byte_offset()])?);
    }
}

/// The same for a `value` whose memory is bounded already.
pub fn digest_of(scenario: &Scenario, value: Value) -> Value {
    digest(scenario, move |placeholders| stable::sort_key(&value, placeholders).into_bytes())
}

/// It is made only if the stable form is read.
fn digest(
    scenario: &Scenario,
    show: impl Fn(&Placeholders) -> Vec<u8> + Send + Sync + 'static,
) -> Value {
    scenario.placeholders().later(Box::new(move |placeholders| {
        format!("{DIGEST}{:.16}]", files::sha256(&show(placeholders)[..]).unwrap_or_default())
    }))
}

/// Puts a word in the place of each digest, which only the stable form can have.
pub fn drop_digests(value: &mut Value) {
    match value {
        _ if stable::is_mark(value) => *value = "[omitted]".into(),
        Value::Object(fields) => fields.values_mut().for_each(drop_digests),
        Value::Array(items) => items.iter_mut().for_each(drop_digests),
        _ => {}
    }
}

/// A digest of any number of values, whatever their order. It has the placeholders known as each came.
#[derive(Default)]
pub struct Checksum(u64);

impl Checksum {
    pub fn add(&mut self, scenario: &Scenario, value: &Value) {
        let digest = files::digest(&stable::sort_key(value, &scenario.placeholders()));
        self.0 = self.0.wrapping_add(u64::from_str_radix(&digest, 16).unwrap_or_default());
    }

    pub fn value(&self) -> Value {
        format!("{:x}", self.0).into()
    }
}
