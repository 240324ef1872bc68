//! The test's name server, on UDP and TCP.

use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Arc;

use harness_base::{SLOW, runtime};
use harness_sys as sys;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;

use super::{LookUp, NAME_SERVER, Names, dns};

/// Whatever follows this much of a query is options, which we do not read.
const READ_OF_QUERY: usize = 512;

pub(crate) struct NameServer {
    pub(crate) socket: AsyncFd<UdpSocket>,
    names: Arc<Names>,
    report: Box<dyn Fn(LookUp, Asker) + Send + Sync>,
}

#[derive(Clone, Copy)]
pub(crate) struct Asker {
    pub(crate) address: SocketAddr,
    pub(crate) uses_udp: bool,
}

impl NameServer {
    /// Listens in this thread's network, and on the runtime that it has entered. Each query about the outside
    /// goes to `report` before it is answered. The caller must have the datagrams [answered](Self::answer_one).
    pub(crate) fn start(
        names: Arc<Names>,
        report: Box<dyn Fn(LookUp, Asker) + Send + Sync>,
    ) -> io::Result<Arc<Self>> {
        let (socket, listener) = (UdpSocket::bind(NAME_SERVER)?, TcpListener::bind(NAME_SERVER)?);
        socket.set_nonblocking(true)?;
        listener.set_nonblocking(true)?;
        sys::raw::enlarge_buffer(socket.as_fd())?;
        let server = Arc::new(Self { socket: sys::readable(socket)?, names, report });
        runtime::spawn(server.clone().accept(tokio::net::TcpListener::from_std(listener)?));
        Ok(server)
    }

    /// Fails with `WouldBlock` if no datagram is waiting.
    pub(crate) fn answer_one(&self) -> io::Result<()> {
        let (socket, mut query) = (self.socket.get_ref(), [0; READ_OF_QUERY]);
        let (length, address) = socket.recv_from(&mut query)?;
        if let Some(response) = self.respond(&query[..length], Asker { address, uses_udp: true }) {
            // A resolver that gets no answer asks again.
            let _ = socket.send_to(&response, address);
        }
        Ok(())
    }

    fn respond(&self, query: &[u8], asker: Asker) -> Option<Vec<u8>> {
        dns::respond(query, &|question| {
            let resolution = self.names.resolve(question);
            if let Some(look_up) = resolution.outside {
                (self.report)(look_up, asker);
            }
            resolution.answer
        })
    }

    async fn accept(self: Arc<Self>, listener: tokio::net::TcpListener) {
        loop {
            let Ok((stream, address)) = listener.accept().await else {
                runtime::sleep(SLOW).await;
                continue;
            };
            let server = self.clone();
            runtime::spawn(async move {
                let _ = server.converse(stream, Asker { address, uses_udp: false }).await;
            });
        }
    }

    /// Each message comes after its length. It ends with an error, when the client hangs up.
    async fn converse(&self, stream: TcpStream, asker: Asker) -> io::Result<()> {
        loop {
            let mut length = [0; 2];
            read_exactly(&stream, &mut length).await?;
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            read_exactly(&stream, &mut query).await?;
            let response = self.respond(&query, asker).ok_or(io::ErrorKind::InvalidData)?;
            write_all(&stream, &[&(response.len() as u16).to_be_bytes(), &response[..]].concat())
                .await?;
        }
    }
}

async fn read_exactly(stream: &TcpStream, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        stream.readable().await?;
        match stream.try_read(buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => buffer = &mut buffer[read?..],
        }
    }
    Ok(())
}

async fn write_all(stream: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        stream.writable().await?;
        match stream.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}
