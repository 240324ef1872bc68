//! Finds the values that stand under a credential's name.

use std::ops::Range;

use harness_sys as sys;

use super::decoded::{Decoded, occurrences, run, run_back};
use super::names::{self, Needs};

const LONGEST_NAME: usize = 64;
const LONGEST_VALUE: usize = 8 << 10;
/// What Rust and Python print before a string's quotation mark.
const WRAPPERS: [&str; 4] = ["Some(", "String(", "Secret(", "b"];

pub(super) struct Found {
    pub(super) range: Range<usize>,
    pub(super) value: String,
    pub(super) counts: Counts,
}

/// When a find is a secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Counts {
    Always,
    /// If a program was given it. In what one prints, it may well be a help text's or a prompt's.
    AsInput,
    /// If it is known to be one, since `TOKEN=1` is more often a switch.
    IfKnown,
}

/// The credentials in `text`, which is the whole value of the field, variable or option `name`, if any.
pub(super) fn credentials(name: &str, text: &[u8]) -> Vec<Found> {
    let mut found = Vec::new();
    if let Some(needs) = names::needs(name)
        && let Ok(text) = str::from_utf8(text)
        && !(name.starts_with('-') && is_option(text.as_bytes()))
    {
        for range in parts(name, text) {
            let counts = match needs.is_met_by(&text[range.clone()]) {
                true => Counts::Always,
                false if needs == Needs::Generated => continue,
                false => Counts::IfKnown,
            };
            found.push(Found { value: text[range.clone()].into(), range, counts });
        }
    }
    if [b"=", b":", b" "].iter().any(|mark| sys::find(text, *mark).is_some()) {
        let plain = Decoded::without_sequences(text);
        let mut search = Search { text: &plain.bytes, found: Vec::new() };
        search.urls();
        search.private_keys();
        search.names();
        for one in search.found {
            found.push(Found { range: plain.origin(one.range), ..one });
        }
    }
    found
}

/// The secret parts of a value: those of cookies, or what follows a scheme such as `Bearer`.
fn parts(name: &str, value: &str) -> Vec<Range<usize>> {
    let name = name.to_ascii_lowercase();
    let mut parts = vec![value];
    if name.ends_with("cookie") && value.trim_end_matches('=').contains('=') {
        parts.clear();
        for cookie in value.split(';') {
            if let Some((_, value)) = cookie.split_once('=') {
                parts.push(value.trim_matches('"'));
            }
            // The rest of a `Set-Cookie` is attributes.
            if name.contains("set") {
                break;
            }
        }
    } else if let Some((scheme, rest)) = value.split_once(' ')
        && (name.ends_with("authorization") || scheme.eq_ignore_ascii_case("bearer"))
    {
        let first = rest.split_whitespace().next().filter(|first| !first.ends_with(','));
        parts = vec![first.unwrap_or(rest)];
    } else if value.trim().eq_ignore_ascii_case("bearer") {
        parts.clear();
    }
    let mut places = Vec::new();
    for part in &parts {
        let part = part.trim();
        let start = part.as_ptr().addr() - value.as_ptr().addr();
        if !part.is_empty() {
            places.push(start..start + part.len());
        }
    }
    places
}

/// The credentials that well-known programs take after an option whose name does not tell.
pub(super) fn by_program<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let (mut program, mut found) = ("", Vec::new());
    for (index, word) in words.iter().enumerate() {
        let next = words.get(index + 1).map_or("", |next| next.trim_matches(['\'', '"']));
        match (program, *word) {
            ("curl", "-u" | "--user" | "-U" | "--proxy-user") => {
                found.extend(next.split_once(':').map(|(user, password)| match password {
                    "" => user,
                    _ if names::reach(password) == super::Reach::Named => next,
                    _ => password,
                }));
            }
            ("redis-cli", "-a") | ("sshpass" | "login", "-p") => {
                found.push(next);
                program = "";
            }
            ("mysql" | "mysqldump" | "mariadb", _) if word.starts_with("-p") => {
                let is_distinct =
                    word.len() == 2 || names::reach(&word[2..]) == super::Reach::Anywhere;
                found.push(if is_distinct { &word[2..] } else { word })
            }
            _ => {
                let known =
                    ["curl", "redis-cli", "sshpass", "login", "mysql", "mysqldump", "mariadb"];
                let name = word.rsplit('/').next().filter(|name| known.contains(name));
                program = name.unwrap_or(program);
            }
        }
    }
    found.retain(|value| !value.contains(":$") && Needs::Nothing.is_met_by(value));
    found
}

struct Search<'a> {
    text: &'a [u8],
    found: Vec<Found>,
}

fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

fn ends_a_word(byte: u8) -> bool {
    byte <= b' ' || matches!(byte, b'"' | b'\'' | b'`' | b'\\')
}

fn is_option(text: &[u8]) -> bool {
    text.starts_with(b"-") && !names::is_no_option(&text[..run(text, &|it| !ends_a_word(it))])
}

fn line(text: &[u8]) -> &[u8] {
    &text[..sys::find(text, b"\n").unwrap_or(text.len())]
}

impl<'a> Search<'a> {
    fn from(&self, at: usize) -> &'a [u8] {
        &self.text[at.min(self.text.len())..self.text.len().min(at + LONGEST_VALUE)]
    }

    /// As much of the text before `at` as a name can take.
    fn before(&self, at: usize) -> &'a [u8] {
        &self.text[at.saturating_sub(LONGEST_NAME)..at]
    }

    /// `is_firm` if only data is written so, and no prose: then even a word counts.
    fn add(&mut self, name: &str, needs: Needs, range: Range<usize>, is_firm: bool) {
        let bytes = &self.text[range.clone()];
        let whole = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let whole = whole.split('…').next().unwrap_or_default();
        for part in parts(name, whole) {
            let value = &whole[part.clone()];
            let is_switch = value.len() < 4 && value.bytes().all(|byte| byte.is_ascii_digit());
            // As in `Bearer realm="a"`.
            let is_name = value.strip_suffix('=').is_some_and(|it| {
                it.len() % 4 != 3 && it.bytes().all(|byte| byte.is_ascii_lowercase())
            });
            let is_met = needs.is_met_by(value);
            let counts = if !is_met && needs == Needs::Generated {
                continue;
            } else if is_switch || is_name || !is_met {
                Counts::IfKnown
            } else if !names::is_stand_in(value) && (is_firm || Needs::NoWord.is_met_by(value)) {
                Counts::Always
            } else {
                Counts::AsInput
            };
            let range = range.start + part.start..range.start + part.end;
            self.found.push(Found { range, value: value.into(), counts });
        }
    }

    /// `scheme://user:password@`, and a token in the user's place.
    fn urls(&mut self) {
        for at in occurrences(self.text, b"://") {
            let start = at + 3;
            let rest = self.from(start);
            let url = &rest[..run(rest, &|it| !ends_a_word(it) && !b"<>".contains(&it))];
            let authority = &url[..run(url, &|it| !b"/?#".contains(&it))];
            // What follows a colon and is no port is a password, which may have a slash in it.
            let goes_on = matches!(&authority[run(authority, &in_name)..], [b':', port @ ..]
                if port.first().is_some_and(u8::is_ascii_alphanumeric)
                    && !port.iter().all(u8::is_ascii_digit)
                    && !port.eq_ignore_ascii_case(b"port"));
            let end = authority.iter().rposition(|&byte| byte == b'@');
            let Some(end) = end.or_else(|| sys::find(url, b"@").filter(|_| goes_on)) else {
                continue;
            };
            let user = run(&url[..end], &|byte| byte != b':');
            self.add("", Needs::Generated, start..start + user, true);
            self.add("", Needs::Nothing, start + end.min(user + 1)..start + end, true);
        }
    }

    /// What follows the first line of a private key in PEM, up to its last line or a cut.
    fn private_keys(&mut self) {
        let heading = b"PRIVATE KEY-----";
        for at in occurrences(self.text, heading) {
            let before = &self.text[at.saturating_sub("BEGIN ENCRYPTED ".len())..at];
            let start = self.past_blanks(at + heading.len());
            let rest = self.from(start);
            let in_key = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\\\r\n".contains(&byte);
            // An encrypted key has headers, and a key in YAML is indented.
            let whole = &rest[..run(rest, &|byte| in_key(byte) || b" :,-".contains(&byte))];
            let end = sys::find(whole, b"-----END").unwrap_or_else(|| run(rest, &in_key));
            let key = rest[..end].trim_ascii_end();
            if sys::find(before, b"BEGIN ").is_some() && names::turns_often(key) {
                let (range, value) = (start..start + key.len(), String::from_utf8_lossy(key));
                self.found.push(Found { range, value: value.into(), counts: Counts::Always });
            }
        }
    }

    fn past_blanks(&self, at: usize) -> usize {
        at + run(self.from(at), &|byte| byte.is_ascii_whitespace())
    }

    fn names(&mut self) {
        let mut done = 0;
        for at in names::stems(self.text) {
            if at >= done {
                let start = at - run_back(self.before(at), &in_name);
                let end = at + run(self.from(at), &in_name);
                done = self.value_of(start..end).unwrap_or(end);
            }
        }
    }

    /// The length of the quotation mark at `at`, which may be escaped, or 0.
    fn quote(&self, at: usize) -> usize {
        let slashes = run(self.from(at), &|byte| byte == b'\\');
        if matches!(self.text.get(at + slashes), Some(b'"' | b'\'')) { slashes + 1 } else { 0 }
    }

    /// Adds the value that follows a name, if that is a credential's, and returns where it ends.
    fn value_of(&mut self, place: Range<usize>) -> Option<usize> {
        let (before, mut name) = (&self.text[..place.start], &self.text[place.clone()]);
        // The letter of an escaped line feed.
        let follows_a_line = before.ends_with(b"\\") && name.starts_with(b"n");
        name = &name[usize::from(follows_a_line)..];
        let is_quoted = self.quote(place.end) > 0 && matches!(before.last(), Some(b'"' | b'\''));
        let mut at = place.end + if is_quoted { self.quote(place.end) } else { 0 };
        at += [&b"]"[..], b"%5D"]
            .iter()
            .find(|it| self.from(at).starts_with(it))
            .map_or(0, |it| it.len());
        let spaces = run(self.from(at), &|byte| byte == b' ');
        let (name, rest) = (str::from_utf8(name).ok()?, self.from(at + spaces));
        let is_spoken = name.starts_with('-') || name.eq_ignore_ascii_case("bearer");
        let in_query = matches!(before.last(), Some(b'?' | b'&')) || before.ends_with(b"&amp;");
        let begins_a_line = follows_a_line || matches!(before.last(), None | Some(b'\n'));
        let (length, is_firm) = match rest {
            _ if before.ends_with(b"/") => return None,
            [b'=', b'=' | b'~', ..] | [b':', b':' | b'/', ..] => return None,
            [b'=', b' ', ..] if spaces == 0 => return None,
            // A test's result.
            [b':', ..] if matches!(name, "PASS" | "Pass") => return None,
            [b'=', b'>', ..] => (2, false),
            [b'=', b' ', b'"' | b'\'', ..] => (1, begins_a_line),
            [b'=', ..] => (1, spaces == 0 && !is_spoken && (in_query || begins_a_line)),
            [b':', ..] => (1, is_quoted),
            [b',', ..] if is_quoted && name.starts_with('-') => (1, false),
            [b'\r', b'\n', b'\r', b'\n', ..] if before.ends_with(b" name=\"") => (4, true),
            _ if is_spoken && spaces == 1 && !is_option(rest) => (0, false),
            _ if name == "requirepass" && spaces > 0 => {
                (0, begins_a_line && !line(rest).contains(&b' '))
            }
            _ => return None,
        };
        let mut needs = if in_query { names::needs_in_query(name) } else { names::needs(name) }?;
        at += spaces + length;
        let is_label = rest.starts_with(b":") && !is_quoted;
        // JSON may have the value on the next line.
        let gap = run(self.from(at), &|it| it == b' ' || (is_quoted && it.is_ascii_whitespace()));
        if is_label && let Some(value) = self.yaml(place.clone(), at + gap, needs) {
            self.add(name, needs, value.clone(), true);
            return Some(value.end);
        }
        let lower = name.to_ascii_lowercase();
        let is_list = lower.ends_with("authorization") || lower.ends_with("cookie");
        let takes_the_line = length == 4 || (is_label && is_list);
        let value = self.extent(self.unwrapped(at + gap), takes_the_line, in_query)?;
        if is_label && !is_list && !lower.starts_with("x-") {
            // As in YAML or a header. Prose has `unexpected token: x` and `secret: not found`.
            let near = self.before(place.start);
            let last = near[..near.len() - run_back(near, &|byte| byte == b' ')].last();
            let is_first = begins_a_line || last.is_none_or(|it| b"\n\"'-<>{,]|".contains(it));
            let is_last =
                !matches!(self.from(value.end), [b' ', next, ..] if next.is_ascii_alphanumeric());
            if gap == 0 {
                return None;
            } else if !(is_last && (is_first || name.contains(['-', '_']))) {
                needs = Needs::Generated;
            }
        }
        // JSON has no bare words, so this is source code.
        let is_firm = is_firm && (!rest.starts_with(b":") || value.start > at + gap);
        self.add(name, needs, value.clone(), is_firm);
        Some(value.end)
    }

    /// The value at `at` if YAML has a block there, or a password of several words.
    fn yaml(&self, name: Range<usize>, at: usize, needs: Needs) -> Option<Range<usize>> {
        let indent = run_back(self.before(name.start), &|byte| matches!(byte, b' ' | b'-'));
        if !matches!(self.text[..name.start - indent].last(), None | Some(b'\n')) {
            return None;
        }
        let first = line(self.from(at));
        if let [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+'] = first.trim_ascii_end() {
            let start = at + first.len() + 1;
            let (block, mut length) = (self.from(start), 0);
            while run(&block[length..], &|byte| byte == b' ') > indent {
                length = block.len().min(length + line(&block[length..]).len() + 1);
            }
            return (length > 0).then_some(start..start + length);
        }
        let words = str::from_utf8(first).ok()?.split(" #").next()?.trim_end();
        let name = str::from_utf8(&self.text[name]).ok()?;
        // `Password: ` is a prompt, which anything may follow.
        let is_password = name.to_ascii_lowercase().contains("pass") && !name.starts_with("Pass");
        (is_password
            && needs == Needs::Nothing
            && self.quote(at) == 0
            && names::is_passphrase(words))
        .then_some(at..at + words.len())
    }

    /// Where the string in `Some("x")` or `b'x'` begins. Otherwise `at`.
    fn unwrapped(&self, at: usize) -> usize {
        let inner = WRAPPERS.iter().fold(at, |at, wrapper| {
            match self.from(at).starts_with(wrapper.as_bytes()) {
                true if wrapper.ends_with('(') => self.past_blanks(at + wrapper.len()),
                true => at + wrapper.len(),
                false => at,
            }
        });
        if self.quote(inner) > 0 { inner } else { at }
    }

    /// The value that begins at `at`, without its quotes.
    fn extent(&self, at: usize, takes_the_line: bool, in_query: bool) -> Option<Range<usize>> {
        if let Some(quotes @ (b"\"\"\"" | b"'''")) = self.from(at).get(..3) {
            return Some(at + 3..at + 3 + sys::find(self.from(at + 3), quotes)?);
        }
        let (quote, start) = (&self.from(at)[..self.quote(at)], at + self.quote(at));
        let rest = self.from(start);
        if !quote.is_empty() {
            let line = line(rest);
            let is_unescaped =
                |&end: &usize| run_back(&line[..end], &|byte| byte == b'\\').is_multiple_of(2);
            let cut = || sys::find(line, "…".as_bytes());
            let end = occurrences(line, quote).into_iter().find(is_unescaped).or_else(cut)?;
            // In `printf "password: "; echo "ok"` the first of these quotes closes.
            return (!b" ;,)|&>".contains(rest.first()?)).then_some(start..start + end);
        } else if matches!(rest, [b'{' | b'[', next, ..] if ends_a_word(*next) || b"{[".contains(next))
        {
            // An object or a list.
            return None;
        } else if takes_the_line {
            return Some(start..start + run(rest, &|byte| byte == b' ' || !ends_a_word(byte)));
        }
        let mut word = &rest[..run(rest, &|byte| !(ends_a_word(byte) || in_query && byte == b'&'))];
        let begins_a_field = |at: &usize| {
            let rest = &word[at + 1..];
            let name = run(rest, &|byte| in_name(byte) || b"%[]".contains(&byte));
            word[*at..].starts_with(b"&&")
                || (b",;&".contains(&word[*at]) && rest.get(name) == Some(&b'='))
        };
        word = &word[..(0..word.len()).find(begins_a_field).unwrap_or(word.len())];
        // What closes around it is no part of it.
        while let [rest @ .., last] = word
            && match b")]}>".iter().position(|closer| closer == last) {
                Some(kind) => !rest.contains(&b"([{<"[kind]),
                None => b",;.:&".contains(last),
            }
        {
            word = rest;
        }
        Some(start..start + word.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, counts: Counts) -> Vec<String> {
        let found = credentials("", text.as_bytes()).into_iter().filter(|it| it.counts <= counts);
        let mut values: Vec<_> = found.map(|it| text[it.range].to_owned()).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_credential_is_found_in_any_text() {
        for form in [
            "grant=a&client_secret=§&b=c",
            "GET /a?api_key=§ HTTP/1.1",
            "user%5Bpassword%5D=§",
            r#"{"a":1,"password": "§"}"#,
            r#""{\"refreshToken\":\"§\"}""#,
            "{'access_token': '§'}",
            "Config { api_key: \"§\", a: 1 }",
            "postgres://bob:§@db/a",
            "redis://:§@db",
            "curl -H 'Authorization: Bearer §' a",
            "> authorization: token §\r\n",
            "X-Auth-Key:§",
            "< Set-Cookie: id=§; Path=/; Max-Age=100000\r\n",
            "PGPASSWORD=§ psql",
            "(DB_PASS=§)",
            "a=1,token=§,b=2",
            "tool --password § a",
            "tool --api-key='§'",
            r#"["--token", "§"]"#,
            "db:\n  password: §\n",
            "aws_secret_access_key = §",
            r"user=a\npassword=§\n",
            "form-data; name=\"password\"\r\n\r\n§\r\n--",
            "\x1b[3mtoken\x1b[0m\x1b[2m=\x1b[0m§",
            "password=§&user%5Bname%5D=a",
            "/a?token=§&flag",
            "TOKEN=§&&run",
            "password=b'§'",
            r#"Config { password: Some("§") }"#,
            "Config {\n    password: Some(\n        \"§\",\n    ),\n}",
            "{\"password\":\n  \"§\"}",
            "db:\n  password: |-\n    §\n  user: bob\n",
            "password = \"\"\"\n§\"\"\"",
            "password = '''§'''",
            "SSHPASS=§ sshpass -e ssh",
            "port 1\nrequirepass §\n",
            "pass: §",
        ] {
            assert_eq!(
                found(&form.replace('§', "s3cr3t-Zq"), Counts::Always),
                ["s3cr3t-Zq"],
                "{form}"
            );
        }
    }

    #[test]
    fn a_value_is_found_to_its_end() {
        for (form, value) in [
            ("DB_PASSWORD=§\n", "ab&Zq9xT4"),
            ("password: §\n", "ab&Zq9xT4"),
            ("tool --token § a", "-Zq9xT4mPv7"),
            ("postgres://bob:§@db/a@b", "ab/Zq9?x"),
            ("password: § # new\n", "correct horse x"),
            ("- password: §\n", "my dog is Zq9xT4mP"),
            ("password = \"§\"\n", "letmein"),
            ("requirepass §\n", "foobared"),
            ("api_key: >\n  §\nuser: bob", "Zq9xT4\n  mPv7Lw"),
            (r#"{"token":"§"}"#, "ZqxTmPvLwRkB"),
            ("-----BEGIN EC PRIVATE KEY-----\n§\n-----END EC PRIVATE KEY-----\nab", "/Zq9x\nT4mP="),
            ("-----BEGIN PRIVATE KEY-----\n§…", "Zq9xT4mP"),
        ] {
            assert_eq!(found(&form.replace('§', value), Counts::Always), [value], "{form}");
        }
    }

    #[test]
    fn results_versions_names_and_masked_values_are_no_credentials() {
        for text in [
            "--- PASS: TestLogin2 (0.00s)\nPASS: tests/a.sh\npass: test_login",
            r#"{"jsonwebtoken":"^9.0.2","tough-cookie":"~4","cookie":"0.7.1","csrf-token":"1.x"}"#,
            "jsonwebtoken = \">=9.0.0-rc.1, <10\"",
            r#"[{"token":"l_paren"},{"token":"LParen"},{"token":"T_STRING"}]"#,
            "api_key: sk-****v7Lw\nTOKEN=ghp_...v7Lw postgres://bob:xxxxx@db",
            "--token -Xmx1024m --password --sha256-sums http://host:port/@a/b",
            "password: must be 8 characters\npassword: too short\nPassword: welcome back bob",
            r#"["-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"]"#,
            "-----BEGIN PUBLIC KEY-----\nZq9xT4mP\n-----END PUBLIC KEY-----",
        ] {
            assert_eq!(found(text, Counts::AsInput), [""; 0], "{text}");
        }
    }

    #[test]
    fn what_only_speaks_of_a_credential_is_none() {
        for text in [
            "--token-file a1b2c3d4 --no-password db-1234 --password-stdin a1b2c3d4 --token --all",
            r#"{"max_tokens": 100, "password": "", "token": null, "progressToken": "a1b2c3d4"}"#,
            r#"{"token_type": "Bearer", "token": "Hello", "next_page_token": "a1b2c3d4"}"#,
            r#"{"password": {"type": "string"}, "key": "0123456789abcdef01"}"#,
            "echo TOKEN=1 > .env; PASSWORD=$PW; SECRET=${A}; PWD=/a/b1; TOKEN= run-1234",
            r#"printf "Password: "; read x; echo "ok""#,
            "unexpected token: ident_1\ncat: secret: Permission denied\nsecret: rotate the keys",
            "--auth=scram-sha-256 --private-key id1.pem --secret ./a1b2c3 --token <TOKEN>",
            r#"WWW-Authenticate: Bearer realm="a""#,
            "Idempotency-Key: 0123456789abcdef01\nhttp://host:8080/a@b ssh://git@host",
            "secrets::spills src/token.rs:12 password=**** token=[token] 3 passed: a1b2c3",
        ] {
            assert_eq!(found(text, Counts::AsInput), [""; 0], "{text}");
        }
    }

    #[test]
    fn help_texts_and_source_code_have_no_credentials() {
        for text in [
            "--password PASSWORD  --token=API_TOKEN\n--password  The password\n--api-key string",
            "as in postgres://user:password@host, with Bearer authentication",
            "login(password=args.password, token=access_token)\nsecret = read_it(path1)",
            r#"{"password": "Enter your password", "secret": value}"#,
            "Password: Welcome",
            "fn login(password: &String, api_key: Some(key))\nrequirepass is not set",
        ] {
            assert_eq!(found(text, Counts::Always), [""; 0], "{text}");
        }
    }
}
