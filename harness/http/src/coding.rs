//! Undoes the `Content-Encoding` of a request's body.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::body::Bytes;
use hyper::header::{CONTENT_ENCODING, HeaderMap};

use super::fields;

pub(super) enum Undecodable {
    TooLarge,
    Corrupt(String),
}

/// In the order in which the client has applied them.
fn codings(headers: &HeaderMap) -> Vec<String> {
    let mut codings = Vec::new();
    for coding in fields::members(headers, CONTENT_ENCODING.as_str()) {
        if !coding.eq_ignore_ascii_case("identity") {
            codings.push(coding.to_ascii_lowercase());
        }
    }
    codings
}

/// What `bytes` decode to, or a little more than `limit` of it. `None` for a coding that this build does not know.
fn undo(coding: &str, bytes: &[u8], limit: usize) -> Option<io::Result<Vec<u8>>> {
    // Not `read_to_end`, which would be compiled once for each decoder.
    macro_rules! read {
        ($decoder:expr) => {{
            let mut decoder = $decoder;
            read_up_to(limit, &mut |chunk| decoder.read(chunk))
        }};
    }
    Some(match coding {
        "gzip" | "x-gzip" => read!(MultiGzDecoder::new(bytes)),
        // RFC 9110 notes that some clients leave the wrapper out.
        "deflate" => read!(ZlibDecoder::new(bytes))
            .or_else(|error| read!(DeflateDecoder::new(bytes)).map_err(|_| error)),
        #[cfg(feature = "brotli")]
        "br" => read!(brotli_decompressor::Decompressor::new(bytes, 4096)),
        #[cfg(feature = "zstd")]
        "zstd" => match ruzstd::decoding::StreamingDecoder::new(bytes) {
            Ok(decoder) => read!(decoder),
            Err(error) => Err(io::Error::other(error)),
        },
        _ => return None,
    })
}

fn read_up_to(
    limit: usize,
    read: &mut dyn FnMut(&mut [u8]) -> io::Result<usize>,
) -> io::Result<Vec<u8>> {
    let (mut bytes, mut chunk) = (Vec::new(), vec![0; 32 << 10]);
    while bytes.len() <= limit {
        match read(&mut chunk)? {
            0 => break,
            count => bytes.extend_from_slice(&chunk[..count]),
        }
    }
    Ok(bytes)
}

/// The first coding of a request that this build cannot undo.
pub(super) fn unknown(headers: &HeaderMap) -> Option<String> {
    codings(headers).into_iter().find(|coding| undo(coding, &[], 0).is_none())
}

/// `None` if `body` is to be taken as it is.
pub(super) fn decode(
    headers: &HeaderMap,
    body: &Bytes,
    limit: usize,
) -> Result<Option<Bytes>, Undecodable> {
    let (mut codings, mut decoded) = (codings(headers), None::<Bytes>);
    while !body.is_empty()
        && let Some(coding) = codings.pop()
    {
        decoded = match undo(&coding, decoded.as_ref().unwrap_or(body), limit) {
            None => return Ok(None),
            Some(Err(error)) => {
                return Err(Undecodable::Corrupt(format!("it is not {coding}: {error}")));
            }
            Some(Ok(bytes)) if bytes.len() > limit => return Err(Undecodable::TooLarge),
            Some(Ok(bytes)) => Some(bytes.into()),
        };
    }
    Ok(decoded)
}
