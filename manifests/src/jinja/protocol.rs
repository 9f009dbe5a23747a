//! The messages between a loading process and its template worker.
//!
//! Each message follows its length. Both ends are the same program file, so the format has no
//! version.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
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

pub(super) struct Channel {
    incoming: BufReader<UnixStream>,
    /// Messages wait here until an answer is needed, so that the other end is woken only once.
    outgoing: Vec<u8>,
    timeout: PollTimeout,
}

impl Channel {
    pub(super) fn new(socket: UnixStream) -> Self {
        let timeout = socket.read_timeout().ok().flatten().and_then(|it| it.try_into().ok());
        let timeout = timeout.unwrap_or(PollTimeout::NONE);
        Self { incoming: BufReader::new(socket), outgoing: Vec::new(), timeout }
    }

    /// Queues a message, which goes out at the next [`Self::receive`].
    pub(super) fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        self.outgoing.extend((bytes.len() as u64).to_le_bytes());
        self.outgoing.extend(bytes);
        Ok(())
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.incoming.get_ref().write_all(&std::mem::take(&mut self.outgoing))?;
        self.wait_for_a_message()?;
        let mut length = [0; 8];
        self.incoming.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX))?;
        if self.incoming.by_ref().take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    /// A thread that waits in `read` is also woken when the other end takes our message. A thread
    /// that waits in `poll` is not, which halves the switches between the two processes.
    fn wait_for_a_message(&self) -> io::Result<()> {
        let mut socket = [PollFd::new(self.incoming.get_ref().as_fd(), PollFlags::POLLIN)];
        match self.incoming.buffer().is_empty().then(|| poll(&mut socket, self.timeout)) {
            Some(Ok(0)) => Err(io::ErrorKind::WouldBlock.into()),
            _ => Ok(()),
        }
    }
}
