//! A [`ApplyContext`] for a worker that may outlive the real pass. Each call is made by the waiting thread.

use std::sync::mpsc::{self, Sender};

use crate::failure::{Failure, Interruption};
use crate::provider::{ApplyContext, Displaced};

type Call = Box<dyn FnOnce(&dyn ApplyContext) + Send>;

pub(crate) enum Message<T> {
    Call(Call),
    Done(T),
}

/// Once the worker has been abandoned, every answer tells it to stop.
pub(crate) struct ContextProxy<T>(pub(crate) Sender<Message<T>>);

impl<T> ContextProxy<T> {
    fn ask<A: Send + 'static>(
        &self,
        question: impl FnOnce(&dyn ApplyContext) -> A + Send + 'static,
    ) -> Result<A, Interruption> {
        let (sender, answer) = mpsc::channel();
        let call: Call = Box::new(move |pass| _ = sender.send(question(pass)));
        self.0.send(Message::Call(call)).map_err(|_| Interruption::Stopping)?;
        answer.recv().map_err(|_| Interruption::Stopping)
    }
}

impl<T: Send> ApplyContext for ContextProxy<T> {
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        let Displaced { path, uid, gid, mode, is_symlink, content } = old;
        // The content is read here, because the waiting thread must not touch the mount.
        let (path, mut bytes) = (path.to_owned(), Vec::new());
        content.read_to_end(&mut bytes).map_err(|error| Failure::io_at("read", &path, error))?;
        self.ask(move |pass| {
            let content = &mut bytes.as_slice();
            pass.keep(Displaced { path: &path, uid, gid, mode, is_symlink, content })
        })?
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        self.ask(|pass| pass.sync_kept())?
    }

    fn progress(&self, text: &str) {
        let text = text.to_owned();
        let _ = self.ask(move |pass| pass.progress(&text));
    }

    fn is_stopping(&self) -> bool {
        self.ask(|pass| pass.is_stopping()).unwrap_or(true)
    }

    fn may_begin(&self) -> Result<(), Interruption> {
        self.ask(|pass| pass.may_begin())?
    }
}
