//! The seeds that `HARNESS_SEEDS` asks for.

use std::ops::Range;

use harness_base::Error;

pub(super) const VARIABLE: &str = "HARNESS_SEEDS";

/// `None` if it is not set. The range is never empty.
pub(super) fn wanted() -> Result<Option<Range<u64>>, Error> {
    let Some(value) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let problem = match value.to_str().and_then(parse) {
        Some(seeds) if !seeds.is_empty() => return Ok(Some(seeds)),
        Some(_) => "gives no seeds",
        None => "is neither a count nor a range",
    };
    Err(Error::unproven(format!("{VARIABLE}={} {problem}", value.display()))
        .note("help", "give a count, such as 100, or a range, such as 100..200 or 100..=199"))
}

pub(super) fn parse(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    let end = match end.strip_prefix('=') {
        Some(last) if text.contains("..") => last.parse::<u64>().ok()?.checked_add(1)?,
        _ => end.parse().ok()?,
    };
    Some(start.parse().ok()?..end)
}
