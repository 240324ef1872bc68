//! The parts of a `multipart/form-data` body.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use harness_base::debug;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;

const MAX_PARTS: usize = 10_000;

/// One field or file of an upload. [`Request::parts`](crate::Request::parts) has them.
#[derive(Clone)]
pub struct Part {
    name: String,
    file_name: Option<String>,
    media_type: Option<String>,
    body: Bytes,
}

impl Part {
    /// The name of its field.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that the client gave for its file, if it is one.
    pub fn file_name(&self) -> Option<&str> {
        self.file_name.as_deref()
    }

    /// Its own `Content-Type`.
    pub fn media_type(&self) -> Option<&str> {
        self.media_type.as_deref()
    }

    /// Its contents.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

debug!(Part, |it| [("name", it.name), ("file_name", it.file_name), ("bytes", it.body.len())]);

pub(super) fn parse(media_type: &str, body: Bytes) -> Result<Vec<Part>, String> {
    let parse = async {
        let boundary = multer::parse_boundary(media_type)?;
        let mut reader = multer::Multipart::new(Full::new(body).into_data_stream(), boundary);
        let mut parts = Vec::<Part>::new();
        while let Some(field) = reader.next_field().await?.filter(|_| parts.len() <= MAX_PARTS) {
            parts.push(Part {
                name: field.name().unwrap_or_default().into(),
                file_name: field.file_name().map(str::to_owned),
                media_type: field.content_type().map(ToString::to_string),
                body: field.bytes().await?,
            });
        }
        Ok::<_, multer::Error>(parts)
    };
    // All of the body is there, so only a parser that wants more would wait.
    match pin!(parse).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(parts)) if parts.len() > MAX_PARTS => {
            Err(format!("it has more than {MAX_PARTS} parts"))
        }
        Poll::Ready(parts) => parts.map_err(|error| error.to_string()),
        Poll::Pending => Err("it breaks off".into()),
    }
}
