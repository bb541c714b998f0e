//! A socket as a sequence of messages, which are lent from one buffer rather than copied.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use datumsync_connector::{Error, Result};
use rustls::ClientConnection;
use socket2::Socket;

const BUFFER_BYTES: usize = 256 << 10;

pub struct Wire {
    pub socket: Socket,
    pub tls: Option<Box<ClientConnection>>,
    input: Vec<u8>,
    unread: Range<usize>,
    body: Range<usize>,
    pub output: BytesMut,
}

impl Wire {
    pub fn new(socket: Socket, tls: Option<Box<ClientConnection>>) -> Self {
        Wire { socket, tls, input: vec![0; BUFFER_BYTES], unread: 0..0, body: 0..0, output: BytesMut::new() }
    }

    /// Queues a message whose body is these parts.
    pub fn put(&mut self, tag: u8, parts: &[&[u8]]) -> io::Result<()> {
        let length = i32::try_from(4 + parts.iter().map(|part| part.len()).sum::<usize>());
        self.output.put_u8(tag);
        self.output.put_i32(length.map_err(|_| ErrorKind::InvalidInput)?);
        parts.iter().for_each(|part| self.output.put_slice(part));
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let outcome = match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(&mut **tls, &mut self.socket);
                stream.write_all(&self.output).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&self.output),
        };
        self.output.clear();
        outcome
    }

    /// Waits for the next message and returns its tag.
    #[inline]
    pub fn receive(&mut self) -> io::Result<u8> {
        loop {
            let length = self.next_length()?;
            if length <= self.unread.len() {
                let start = self.unread.start;
                self.unread.start += length;
                self.body = start + 5..self.unread.start;
                return Ok(self.input[start]);
            }
            self.fill(length)?;
        }
    }

    /// Of the message last received.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.input[self.body.clone()]
    }

    pub fn is_drained(&self) -> bool {
        self.unread.is_empty()
    }

    /// Whether a message starts to arrive within `timeout`.
    #[inline]
    pub fn poll(&mut self, timeout: Duration) -> io::Result<bool> {
        if !self.is_drained() {
            return Ok(true);
        }
        self.socket.set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
        let outcome = self.fill(5);
        self.socket.set_read_timeout(None)?;
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => Ok(false),
            outcome => outcome.map(|()| !self.is_drained()),
        }
    }

    /// With the tag; or the header's length while that is incomplete.
    #[inline]
    fn next_length(&self) -> io::Result<usize> {
        let Some([_, length @ ..]) = self.input[self.unread.clone()].first_chunk::<5>() else { return Ok(5) };
        match i32::from_be_bytes(*length) {
            length @ 4..=0x4000_0400 => Ok(length as usize + 1),
            _ => Err(io::Error::new(ErrorKind::InvalidData, "the reply is not PostgreSQL's")),
        }
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        if self.unread.start > 0 {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.input.len() == self.unread.end {
            self.input.resize(wanted.min(2 * self.input.len()), 0);
        }
        let room = &mut self.input[self.unread.end..];
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.socket).read(room),
            None => self.socket.read(room),
        };
        match read {
            Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the server closed it")),
            Ok(count) => self.unread.end += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Takes values off the front of a message's body.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

#[cold]
pub fn malformed() -> Error {
    Error::system("the server sent a message that cannot be understood")
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// A length and as many bytes, or NULL.
    #[inline]
    pub fn cell(&mut self) -> Result<Option<&'a [u8]>> {
        match self.u32()? {
            u32::MAX => Ok(None),
            length => self.bytes(length as usize).map(Some),
        }
    }

    pub fn string(&mut self) -> Result<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).map_err(|_| malformed())?;
        self.bytes(text.count_bytes() + 1)?;
        Ok(text.to_string_lossy().into_owned())
    }
}
