//! Keeps backtraces from burying the messages that they follow.

/// The crates whose functions only carry a test or a panic, and parts of the paths of their files.
const PLUMBING: [&str; 8] =
    ["harness", "tokio", "std", "core", "alloc", "test", "anyhow", "__rustc"];
const PLUMBING_FILES: [&str; 5] = ["/rustc/", "/rustlib/", "harness/src/", "/tokio-", "/anyhow-"];
/// What follows `harness` in the names of our other crates, and of their folders.
const PARTS: [&str; 11] = [
    "sys", "base", "warden", "core", "runner", "scripts", "fakes", "http", "checks", "network",
    "chaos",
];

/// Whether a line is part of a backtrace, as Rust, a sanitizer, Java or Node prints one.
pub fn is_frame(line: &str) -> bool {
    let rest = line.trim_start();
    let is_indented = rest.len() < line.len();
    let is_sanitizers = rest.strip_prefix('#').is_some_and(|rest| rest.contains(" 0x"));
    is_indented && (rest.starts_with("at ") || is_sanitizers || function(line).is_some())
        || ["stack backtrace:", "note: Some details are omitted", "note: run with `RUST_BACKTRACE"]
            .iter()
            .any(|heading| line.starts_with(heading))
}

/// The function in a numbered line of a Rust backtrace.
fn function(line: &str) -> Option<&str> {
    let (number, function) = line.split_once(": ")?;
    (number.len() == 4 && number.trim_start().parse::<u32>().is_ok()).then_some(function)
}

/// `text` with only the user's own frames left in any backtrace that it has.
pub fn trim(text: &str) -> String {
    let Some(start) = text.find("tack backtrace:\n") else { return text.into() };
    let (mut kept, mut is_below_the_test) = (text[..start].to_owned(), false);
    let mut lines = text[start..].split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let Some(function) = function(line) else {
            kept += line;
            continue;
        };
        let file = lines.next_if(|next| next.trim_start().starts_with("at "));
        is_below_the_test |= function.starts_with("harness_runner::body::run");
        if !is_below_the_test && is_users(function, file) {
            kept += line;
            kept += file.unwrap_or_default();
        }
    }
    kept
}

/// By its file where that is known, since an inlined function's name has no crate.
fn is_users(function: &str, file: Option<&str>) -> bool {
    // As in `api::smoke`, or `<core::pin::Pin<P> as core::future::Future>::poll`.
    let krate =
        function.split_once("::").and_then(|(before, _)| before.rsplit(['<', '&', ' ']).next());
    let by_file = file.map(|file| !is_plumbing_file(file));
    by_file.unwrap_or(krate.is_some()) && !krate.is_some_and(is_plumbing)
}

fn is_plumbing(krate: &str) -> bool {
    PLUMBING.contains(&krate)
        || krate.strip_prefix("harness_").is_some_and(|it| PARTS.contains(&it))
}

fn is_plumbing_file(file: &str) -> bool {
    // In a checkout, or in a package's folder, which has the version in its name.
    let is_ours = |part: &&str| {
        file.contains(&format!("harness/{part}/src/"))
            || file.contains(&format!("/harness-{part}-"))
    };
    PLUMBING_FILES.iter().any(|part| file.contains(part)) || PARTS.iter().any(is_ours)
}
