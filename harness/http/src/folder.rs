//! Answers requests from the files of a folder, as a static web server does.

use std::fmt::Write;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use harness_base::sort;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::fields;
use super::request::Request;
use super::response::{Body, Response};

/// Of one response.
const MAX_BYTES: u64 = 256 << 20;
const MAX_LISTED: usize = 100_000;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const HTML: &str = "text/html; charset=utf-8";

/// The answer for `name`, which is relative to `folder`. Nothing outside that is served.
/// `date_of` gives the date to show for the time at which a file was modified.
pub(super) fn answer(
    folder: &Path,
    name: &str,
    request: &Request,
    date_of: &dyn Fn(SystemTime) -> SystemTime,
) -> io::Result<Response> {
    let folder = folder.canonicalize()?;
    let find = |path: &Path| path.canonicalize().ok().filter(|it| it.starts_with(&folder));
    let depth = name.split('/').try_fold(0usize, |depth, segment| match segment {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    match depth.and_then(|_| find(&folder.join(name.trim_start_matches('/')))) {
        Some(path) if path.is_file() => file(&path, request, date_of),
        Some(path) if path.is_dir() && request.path().ends_with('/') => {
            let index = find(&path.join("index.html")).filter(|it| it.is_file());
            index.map_or_else(|| listing(&path), |index| file(&index, request, date_of))
        }
        Some(path) if path.is_dir() => {
            let query = request.head.uri.query().map_or(String::new(), |query| format!("?{query}"));
            let location = format!("/{}/{query}", request.path().trim_start_matches('/'));
            Ok(Response::new(301, "").header("location", &location))
        }
        _ => Ok(Response::new(404, "there is no such file\n")),
    }
}

/// A page of links, which is what pip takes for an index.
fn listing(folder: &Path) -> io::Result<Response> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)?.take(MAX_LISTED + 1) {
        entries.push(entry?);
    }
    if entries.len() > MAX_LISTED {
        return Err(io::Error::other(format!(
            "{} has more than {MAX_LISTED} entries",
            folder.display()
        )));
    }
    sort::by_key(&mut entries, &fs::DirEntry::file_name);
    let mut page = String::from("<!DOCTYPE html>\n<html><body>\n");
    for entry in entries {
        let (name, slash) = (entry.file_name(), if entry.path().is_dir() { "/" } else { "" });
        let link = percent_encode(name.as_encoded_bytes(), RESERVED);
        let text = harness_base::text::html(&name.to_string_lossy());
        let _ = writeln!(page, r#"<a href="{link}{slash}">{text}{slash}</a><br>"#);
    }
    Ok(Response::new(200, Body::whole(page + "</body></html>\n", HTML)))
}

fn file(
    path: &Path,
    request: &Request,
    date_of: &dyn Fn(SystemTime) -> SystemTime,
) -> io::Result<Response> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let (tag, size) = (tag(&metadata), metadata.len());
    let modified = httpdate::HttpDate::from(date_of(metadata.modified()?).max(UNIX_EPOCH));
    let respond = |status, body: Body| {
        let response = Response::new(status, body).header("accept-ranges", "bytes");
        response.header("etag", &tag).header("last-modified", &modified.to_string())
    };
    let tags = |name| fields::members(&request.head.headers, name);
    let date = |name| request.header(name)?.parse::<httpdate::HttpDate>().ok();
    let (wanted, known) = (tags("if-match"), tags("if-none-match"));
    let has_changed = match wanted.is_empty() {
        true => date("if-unmodified-since").is_some_and(|since| modified > since),
        false => !wanted.iter().any(|it| ["*", &tag].contains(it)),
    };
    let is_known = match known.is_empty() {
        true => date("if-modified-since").is_some_and(|since| modified <= since),
        false => known.iter().any(|it| ["*", &tag].contains(&it.trim_start_matches("W/"))),
    };
    if has_changed || is_known {
        return Ok(respond(if has_changed { 412 } else { 304 }, "".into()));
    }
    let is_same =
        request.header("if-range").is_none_or(|it| it == tag || date("if-range") == Some(modified));
    let asked = request.header("range").filter(|_| is_same && request.method() == "GET");
    let part = asked.and_then(|asked| range(asked, size));
    let bytes = part.clone().unwrap_or(0..size);
    if part.as_ref().is_some_and(Range::is_empty) {
        return Ok(respond(416, "".into()).header("content-range", &format!("bytes */{size}")));
    } else if bytes.end - bytes.start > MAX_BYTES {
        return Err(io::Error::other(format!(
            "{} is over {} MiB",
            path.display(),
            MAX_BYTES >> 20
        )));
    }
    let mut contents = vec![0; (bytes.end - bytes.start) as usize];
    file.read_exact_at(&mut contents, bytes.start)?;
    let body = Body::whole(contents, media_type(path));
    Ok(match part {
        None => respond(200, body),
        Some(Range { start, end }) => {
            respond(206, body).header("content-range", &format!("bytes {start}-{}/{size}", end - 1))
        }
    })
}

fn tag(file: &Metadata) -> String {
    format!(r#""{:x}-{:x}-{:x}""#, file.len(), file.mtime(), file.mtime_nsec())
}

/// The bytes that a `Range` header asks for: none, if they cannot be had. `None` if the header is to be
/// ignored, as one with several ranges may be.
fn range(header: &str, size: u64) -> Option<Range<u64>> {
    let (unit, range) = header.split_once('=')?;
    let (first, last) =
        range.trim().split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let number = |digits: &str| {
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    match (first, last) {
        ("", count) => Some(size.saturating_sub(number(count)?)..size).filter(|_| size > 0),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) =
                number(first).zip(number(last)).filter(|(first, last)| first <= last)?;
            Some(first..size.min(last.saturating_add(1)))
        }
    }
}

fn media_type(path: &Path) -> &'static str {
    match path.extension().and_then(|it| it.to_str()).unwrap_or_default() {
        "html" | "htm" => HTML,
        "txt" | "md" => "text/plain; charset=utf-8",
        "css" => "text/css",
        "js" | "mjs" => "text/javascript",
        "json" => "application/json",
        "xml" => "application/xml",
        "wasm" => "application/wasm",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_range_has_the_bytes_that_it_names_and_that_exist() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let [size, a, b]: [u64; 3] = [(); 3].map(|()| rng.random_range(1..12));
            let has = |header: String, wanted: &dyn Fn(u64) -> bool| {
                assert!(
                    range(&header, size).unwrap().eq((0..size).filter(|it| wanted(*it))),
                    "{header} of {size}"
                );
            };
            has(format!("bytes={a}-"), &|at| at >= a);
            has(format!("bytes=-{a}"), &|at| at + a >= size);
            has(format!("Bytes={}-{}", a.min(b) - 1, a.max(b)), &|at| {
                (a.min(b) - 1..=a.max(b)).contains(&at)
            });
            has(format!("bytes={a}-{}", "9".repeat(30)), &|at| at >= a);
            for ignored in
                [format!("bytes={}-{a}", a + b), format!("bytes=0-{a},{b}-"), format!("rows=0-{a}")]
            {
                assert_eq!(range(&ignored, size), None);
            }
            let noise = String::from_iter(
                (0..a).map(|_| ['-', ',', '1', '0', ' ', '+', 'é'][rng.random_range(0..7)]),
            );
            assert!(range(&format!("bytes={noise}"), size).is_none_or(|it| it.end <= size));
        }
    }
}
