//! The messages between a loading process and its template worker.
//!
//! Each message follows its length. Both ends are the same program file, so the format has no
//! version.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::job::{Answer, Job, Outcome, Request, Variables};

#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    /// The variables for every job from now on.
    Variables(Arc<Variables>),
    Job(Arc<Job>),
    Answer(Answer),
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromWorker {
    Request(Request),
    Done(Outcome),
}

pub(super) struct Channel(BufReader<UnixStream>);

impl Channel {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub(super) fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let mut socket = BufWriter::new(self.0.get_ref());
        socket.write_all(&(bytes.len() as u64).to_le_bytes())?;
        socket.write_all(&bytes)?;
        socket.flush()
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut length = [0; 8];
        self.0.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX))?;
        if self.0.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
