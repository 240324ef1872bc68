//! A client that shows what is on the wire.

use std::io;

use harness::{Result, Service, Value};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// A request that asks for the connection to be closed after it. `line` is like `GET /path`.
pub fn request(line: &str, headers: &[&str], body: &str) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    format!(
        "{line} HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
    )
}

/// Connects, and sends these bytes.
pub async fn open(service: &Service, bytes: impl AsRef<[u8]>) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(service.port().addr()).await?;
    stream.write_all(bytes.as_ref()).await?;
    Ok(stream)
}

/// All that comes until the service closes the connection.
pub async fn rest(mut stream: TcpStream) -> io::Result<Wire> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await?;
    Ok(Wire(bytes))
}

/// Reads up to the end of `text`, and no further.
pub async fn until(stream: &mut TcpStream, text: &str) -> Result<String> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(text.as_bytes()) {
        bytes.push(stream.read_u8().await?);
    }
    Ok(String::from_utf8(bytes)?)
}

pub async fn send(service: &Service, line: &str, headers: &[&str], body: &str) -> io::Result<Wire> {
    rest(open(service, request(line, headers, body)).await?).await
}

pub async fn get(service: &Service, path: &str) -> io::Result<Wire> {
    send(service, &format!("GET {path}"), &[], "").await
}

pub async fn post(service: &Service, path: &str, body: impl ToString) -> io::Result<Wire> {
    send(service, &format!("POST {path}"), &[], &body.to_string()).await
}

/// The bytes that the service sent.
#[derive(Debug)]
pub struct Wire(pub Vec<u8>);

impl Wire {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into()
    }

    pub fn status(&self) -> u16 {
        let status = self.text().split(' ').nth(1).and_then(|status| status.parse().ok());
        status.unwrap_or_else(|| panic!("no response: {:?}", self.text()))
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let (text, start) = (self.text(), format!("{name}: "));
        let mut head = text.lines().take_while(|line| !line.is_empty());
        head.find_map(|line| line.strip_prefix(&start)).map(str::to_owned)
    }

    pub fn body(&self) -> String {
        self.text().split_once("\r\n\r\n").expect("a whole head").1.into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body()).expect("a JSON body")
    }
}
