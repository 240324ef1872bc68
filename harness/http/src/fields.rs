//! Headers that are lists, for which several lines mean the same as one with commas.

use hyper::header::HeaderMap;

/// A comma in one of these separates nothing.
const SINGLE: [&str; 14] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "date",
    "if-modified-since",
    "if-unmodified-since",
    "if-range",
    "range",
    "user-agent",
    "referer",
    "content-type",
    "content-disposition",
    "x-api-key",
    "idempotency-key",
];

/// Clients spread these over several lines. In any other header, lines that differ are a conflict.
const SPREAD: [&str; 20] = [
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "baggage",
    "cache-control",
    "connection",
    "content-encoding",
    "content-language",
    "cookie",
    "forwarded",
    "if-match",
    "if-none-match",
    "link",
    "pragma",
    "prefer",
    "te",
    "tracestate",
    "via",
    "x-forwarded-for",
];

fn lines<'a>(headers: &'a HeaderMap, name: &str) -> Vec<&'a str> {
    let mut lines = Vec::new();
    for line in headers.get_all(name) {
        if let Ok(line) = str::from_utf8(line.as_bytes()) {
            lines.push(line);
        }
    }
    lines
}

/// Cuts at each comma that is not in a quoted string.
fn split(line: &str, is_list: bool) -> Vec<&str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let separates = move |character| {
        let is_literal = std::mem::replace(&mut is_escaped, false);
        is_escaped = is_quoted && !is_literal && character == '\\';
        is_quoted ^= character == '"' && !is_literal;
        is_list && character == ',' && !is_quoted
    };
    let mut members = Vec::new();
    for member in line.split(separates) {
        if !member.trim_ascii().is_empty() {
            members.push(member.trim_ascii());
        }
    }
    members
}

fn is_list(name: &str) -> bool {
    !SINGLE.iter().any(|single| single.eq_ignore_ascii_case(name))
}

pub(super) fn members<'a>(headers: &'a HeaderMap, name: &str) -> Vec<&'a str> {
    let (is_list, mut members) = (is_list(name), Vec::new());
    for line in lines(headers, name) {
        members.append(&mut split(line, is_list));
    }
    members
}

/// Whether `wanted` is one of its lines, one of its members, or all of them in order.
pub(super) fn has(headers: &HeaderMap, name: &str, wanted: &str) -> bool {
    let members = members(headers, name);
    lines(headers, name).contains(&wanted)
        || members.contains(&wanted)
        || (!wanted.is_empty() && is_list(name) && members == split(wanted, true))
}

/// Whether its lines differ, though it is no known list, and one of them is not among those `asked` for.
pub(super) fn conflicts(headers: &HeaderMap, name: &str, asked: &[&str]) -> bool {
    let all = headers.get_all(name);
    let mut members = Vec::new();
    for value in asked {
        members.append(&mut split(value, is_list(name)));
    }
    !SPREAD.contains(&name)
        && all.iter().any(|line| Some(line) != headers.get(name))
        && all.iter().any(|line| {
            let line = String::from_utf8_lossy(line.as_bytes());
            split(&line, is_list(name)).iter().any(|member| !members.contains(member))
        })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_list_has_the_same_members_however_it_is_spread_over_lines() {
        let mut rng = StdRng::seed_from_u64(1);
        let words = ["a", "b;q=0.5", r#""x,y""#, r#"W/"q\",r""#, r#"p="\\""#, "é f"];
        for _ in 0..500 {
            let list = Vec::from_iter(
                (0..rng.random_range(1..6)).map(|_| *words.choose(&mut rng).unwrap()),
            );
            let mut headers = HeaderMap::new();
            for line in list.chunks(rng.random_range(1..4)) {
                let line = line.join([",", ", ", " ,\t", ",,"].choose(&mut rng).unwrap());
                headers.append("accept", line.into_bytes().try_into().unwrap());
            }
            assert_eq!(members(&headers, "accept"), list);
            assert!(has(&headers, "accept", &list.join(", ")) && !has(&headers, "accept", "y\""));
        }
    }
}
