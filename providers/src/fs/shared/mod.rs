//! Files of which resources manage only parts. However many parts of a file are dealt with
//! together, the file is read once, validated once, backed up once and written once.

mod change;
mod file;
mod observe;
mod restore;
mod select;

pub(super) use self::change::{apply, forecast};
pub(super) use self::file::Member;
pub(super) use self::observe::{TextCache, content, has_secret_in, observe};
pub(super) use self::restore::{Undo, restore};
