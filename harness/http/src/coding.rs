//! Undoes the `Content-Encoding` of a request's body.

use std::io::{self, Read};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::body::Bytes;
use hyper::header::{CONTENT_ENCODING, HeaderMap};

use super::fields;

pub(super) enum Undecodable {
    TooLarge,
    Corrupt(String),
}

/// In the order in which the client has applied them.
fn codings(headers: &HeaderMap) -> Vec<String> {
    let all = fields::members(headers, CONTENT_ENCODING.as_str()).map(str::to_ascii_lowercase);
    all.filter(|coding| coding != "identity").collect()
}

/// `None` for a coding that this build does not know.
fn decoder<'a>(coding: &str, bytes: &'a [u8]) -> Option<io::Result<Box<dyn Read + 'a>>> {
    let has_zlib_header =
        matches!(bytes, &[a, b, ..] if a & 15 == 8 && u16::from_be_bytes([a, b]) % 31 == 0);
    Some(Ok(match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(bytes)),
        "deflate" if has_zlib_header => Box::new(ZlibDecoder::new(bytes)),
        // RFC 9110 notes that some clients leave the wrapper out.
        "deflate" => Box::new(DeflateDecoder::new(bytes)),
        #[cfg(feature = "brotli")]
        "br" => Box::new(brotli_decompressor::Decompressor::new(bytes, 4096)),
        #[cfg(feature = "zstd")]
        "zstd" => match ruzstd::decoding::StreamingDecoder::new(bytes) {
            Ok(decoder) => Box::new(decoder),
            Err(error) => return Some(Err(io::Error::other(error))),
        },
        _ => return None,
    }))
}

/// The first coding of a request that this build cannot undo.
pub(super) fn unknown(headers: &HeaderMap) -> Option<String> {
    codings(headers).into_iter().find(|coding| decoder(coding, &[]).is_none())
}

/// `None` if `body` is to be taken as it is.
pub(super) fn decode(
    headers: &HeaderMap,
    body: &Bytes,
    limit: usize,
) -> Result<Option<Bytes>, Undecodable> {
    let mut decoded = None::<Bytes>;
    for coding in codings(headers).iter().rev().filter(|_| !body.is_empty()) {
        let (source, mut bytes) = (decoded.take().unwrap_or_else(|| body.clone()), Vec::new());
        let Some(decoder) = decoder(coding, &source) else { return Ok(None) };
        let read = decoder
            .and_then(|it| it.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes));
        if read.map_err(|error| Undecodable::Corrupt(format!("it is not {coding}: {error}")))?
            > limit
        {
            return Err(Undecodable::TooLarge);
        }
        decoded = Some(bytes.into());
    }
    Ok(decoded)
}
