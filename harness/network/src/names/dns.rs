//! DNS messages, as far as a server with one record for each name needs them (RFC 1035 and RFC 6891).
//!
//! No answer passes 512 bytes, so none is ever truncated.

use std::net::IpAddr;

/// The types of records.
pub(super) const A: u16 = 1;
pub(super) const PTR: u16 = 12;
pub(super) const AAAA: u16 = 28;
const OPT: u16 = 41;
const HTTPS: u16 = 65;
pub(super) const ANY: u16 = 255;
/// What a client asks for before it connects.
pub(super) const FOR_CONNECTING: [u16; 4] = [A, AAAA, HTTPS, ANY];

/// The classes of records.
const INTERNET: u16 = 1;
const ANY_CLASS: u16 = 255;

/// The flags in a header.
const IS_RESPONSE: u16 = 0x8000;
const OPCODE: u16 = 0x7800;
const IS_AUTHORITATIVE: u16 = 0x0400;
const WANTS_RECURSION: u16 = 0x0100;
const HAS_RECURSION: u16 = 0x0080;

/// The codes of responses. Only the lowest four bits are in the header.
const NO_ERROR: u16 = 0;
const FORMAT_ERROR: u16 = 1;
const NAME_ERROR: u16 = 3;
const NOT_IMPLEMENTED: u16 = 4;
const BAD_VERSION: u16 = 16;

const HEADER: usize = 12;
const MAX_NAME: usize = 255;
const MAX_LABEL: usize = 63;
/// Stands for the name in the question.
const SAME_NAME: u16 = 0xc000 | HEADER as u16;
const EDNS_SIZE: u16 = 1232;

pub(super) struct Question {
    /// With no dot at its end, unless it is the root. An unusual byte reads `\032`, as in a zone file.
    pub(super) name: String,
    pub(super) kind: u16,
}

pub(super) enum Answer {
    Address(IpAddr),
    /// It must be a valid name.
    Name(String),
    /// The name exists, but has no record of that type.
    Empty,
    NoSuchName,
}

struct Query<'a> {
    question: Question,
    class: u16,
    /// The question as it was sent. Some resolvers vary its case, and look for the same in the response.
    bytes: &'a [u8],
    edns_version: Option<u8>,
}

/// The response to `message`. There is none to another response, or to less than a header.
pub(super) fn respond(message: &[u8], resolve: &dyn Fn(&Question) -> Answer) -> Option<Vec<u8>> {
    let flags = number(message.get(..HEADER)?, 2).filter(|flags| flags & IS_RESPONSE == 0)?;
    let query = Query::parse(message).filter(|_| flags & OPCODE == 0);
    let (code, record) = match &query {
        None if flags & OPCODE != 0 => (NOT_IMPLEMENTED, None),
        None => (FORMAT_ERROR, None),
        Some(Query { edns_version: Some(1..), .. }) => (BAD_VERSION, None),
        Some(Query { question, class: INTERNET | ANY_CLASS, .. }) => match resolve(question) {
            Answer::Address(IpAddr::V4(address)) => (NO_ERROR, Some(record(A, &address.octets()))),
            Answer::Address(IpAddr::V6(address)) => {
                (NO_ERROR, Some(record(AAAA, &address.octets())))
            }
            Answer::Name(name) => (NO_ERROR, Some(record(PTR, &labels(&name)))),
            Answer::Empty => (NO_ERROR, None),
            Answer::NoSuchName => (NAME_ERROR, None),
        },
        Some(_) => (NOT_IMPLEMENTED, None),
    };
    let has_edns = query.as_ref().is_some_and(|query| query.edns_version.is_some());
    let ours = IS_RESPONSE | IS_AUTHORITATIVE | HAS_RECURSION;
    let flags = flags & (OPCODE | WANTS_RECURSION) | ours | code & 0xf;
    let mut response = message[..2].to_vec();
    push(
        &mut response,
        &[flags, query.is_some().into(), record.is_some().into(), 0, has_edns.into()],
    );
    response.extend_from_slice(query.map_or(&[], |query| query.bytes));
    response.append(&mut record.unwrap_or_default());
    if has_edns {
        // The root's name, the rest of the code, and no flags or options.
        response.push(0);
        push(&mut response, &[OPT, EDNS_SIZE, code >> 4 << 8, 0, 0]);
    }
    Some(response)
}

/// Such as `SRV`.
pub(super) fn kind_name(kind: u16) -> String {
    let name = match kind {
        2 => "NS",
        5 => "CNAME",
        6 => "SOA",
        PTR => "PTR",
        15 => "MX",
        16 => "TXT",
        33 => "SRV",
        35 => "NAPTR",
        64 => "SVCB",
        257 => "CAA",
        _ => return format!("TYPE{kind}"),
    };
    name.into()
}

impl<'a> Query<'a> {
    fn parse(message: &'a [u8]) -> Option<Self> {
        let questions = number(message, 4)?;
        (questions == 1).then_some(())?;
        let (mut name, mut at) = (String::new(), HEADER);
        while let length @ 1.. = usize::from(*message.get(at)?) {
            // That rules out a pointer too, which the first name has nothing to point to.
            (length <= MAX_LABEL).then_some(())?;
            if !name.is_empty() {
                name.push('.');
            }
            for &byte in message.get(at + 1..at + 1 + length)? {
                match byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
                    true => name.push(byte.into()),
                    false => name += &format!("\\{byte:03}"),
                }
            }
            at += 1 + length;
        }
        let end_of_name = at + 1;
        (end_of_name - HEADER <= MAX_NAME).then_some(())?;
        let (kind, class) = (number(message, end_of_name)?, number(message, end_of_name + 2)?);
        let (bytes, rest) = message[HEADER..].split_at(end_of_name + 4 - HEADER);
        let has_edns = number(message, 10)? > 0 && rest.starts_with(&[0, 0, OPT as u8]);
        let edns_version = if has_edns { Some(*rest.get(6)?) } else { None };
        let name = if name.is_empty() { ".".into() } else { name };
        Some(Self { question: Question { name, kind }, class, bytes, edns_version })
    }
}

/// One for the name in the question. It is not to be cached, since the test may yet give that name away.
fn record(kind: u16, data: &[u8]) -> Vec<u8> {
    let mut record = Vec::new();
    push(&mut record, &[SAME_NAME, kind, INTERNET, 0, 0, data.len() as u16]);
    record.extend_from_slice(data);
    record
}

fn labels(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for label in name.split('.').chain([""]) {
        bytes.push(label.len() as u8);
        bytes.extend_from_slice(label.as_bytes());
    }
    bytes
}

fn push(bytes: &mut Vec<u8>, numbers: &[u16]) {
    for number in numbers {
        bytes.extend_from_slice(&number.to_be_bytes());
    }
}

fn number(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}
