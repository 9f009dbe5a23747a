//! YAML as a tree that keeps each scalar as typed and knows where it stands.
//!
//! This is the only module that knows the YAML library.

mod nesting;
mod parse;
pub(crate) mod settings;
mod tidy;
mod typed;

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use nix::fcntl::OFlag;

use crate::diagnostic::{Diagnostic, Source, Span};

pub(crate) use parse::parse;
pub(crate) use typed::{field_names, read, read_fields};

/// Most keys and values are short enough to need no allocation of their own.
pub(crate) type Word = compact_str::CompactString;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) span: Span,
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Scalar(Word, Reading),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// The type that YAML itself gives to a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Text,
    Null,
    /// A null in a settings file, where it means "use the default".
    Unset,
    Flag,
    Number,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: Word,
    pub(crate) key_span: Span,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(_, Reading::Null | Reading::Unset))
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.key == key)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Returns the items of a list. A single value counts as a list of one, and null as an empty
    /// list.
    pub(crate) fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Returns the node at a dotted path, such as `a.b`.
    pub(crate) fn at(&self, path: &str) -> Option<&Node> {
        let nested = || path.split_once('.').and_then(|(key, rest)| self.get(key)?.at(rest));
        self.get(path).or_else(nested)
    }

    /// Merges `over` into this node. Maps merge by key, and `over` replaces anything else.
    pub(crate) fn overlaid(self, over: &Node) -> Node {
        let (Shape::Map(mut entries), Shape::Map(more)) = (self.shape, &over.shape) else {
            return over.clone();
        };
        // A map has each key once, so an entry that is added here is never looked for again.
        let positions: HashMap<_, _> =
            entries.iter().enumerate().map(|(at, entry)| (entry.key.clone(), at)).collect();
        for entry in more {
            match positions.get(&entry.key) {
                Some(&at) => {
                    let own = &mut entries[at].value;
                    let shape = std::mem::replace(&mut own.shape, Shape::List(Vec::new()));
                    *own = Node { span: own.span.clone(), shape }.overlaid(&entry.value);
                }
                None => entries.push(entry.clone()),
            }
        }
        Node { span: over.span.clone(), shape: Shape::Map(entries) }
    }

    /// Returns the value of a word for true or false, such as `yes`, if it is not in quotes.
    pub(crate) fn as_bare_flag(&self) -> Option<bool> {
        read(self).ok().filter(|_| {
            self.span.covers(self.text().unwrap_or_default()) && !self.span.follows_a_quote()
        })
    }

    /// Estimates the memory that this takes, in bytes.
    pub(crate) fn size_in_memory(&self) -> usize {
        let of_entry = |entry: &Entry| {
            size_of::<Entry>() - size_of::<Self>() + entry.key.len() + entry.value.size_in_memory()
        };
        size_of::<Self>()
            + match &self.shape {
                Shape::Scalar(text, _) => text.len(),
                Shape::List(items) => items.iter().map(Self::size_in_memory).sum(),
                Shape::Map(entries) => entries.iter().map(of_entry).sum(),
            }
    }

    /// Formats the node on one line, as in YAML's flow style.
    pub(crate) fn flat(&self) -> String {
        let join = |parts: Vec<String>| parts.join(", ");
        match &self.shape {
            Shape::Scalar(text, _) => text.to_string(),
            Shape::List(items) => format!("[{}]", join(items.iter().map(Self::flat).collect())),
            Shape::Map(all) => format!(
                "{{{}}}",
                join(all.iter().map(|it| format!("{}: {}", it.key, it.value.flat())).collect())
            ),
        }
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self.shape {
            Shape::Scalar(..) => "a single value",
            Shape::List(_) => "a list",
            Shape::Map(_) => "a map",
        }
    }
}

/// Writes a value as one YAML document, without a leading `---`.
pub fn write(value: &impl serde::Serialize) -> Result<String, String> {
    serde_yaml::to_string(value).map_err(|error| error.to_string())
}

/// Opens a file that can be read to its end. A named pipe or a device could block for ever.
fn open(path: &Path) -> io::Result<fs::File> {
    let file =
        fs::OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_file() || kind.is_dir() || path == Path::new("/dev/null") {
        Ok(file)
    } else if kind.is_fifo() && path.canonicalize().is_err() {
        // A pipe that has no name comes from the caller's shell, as /dev/stdin or <(...) does.
        nix::fcntl::fcntl(&file, nix::fcntl::FcntlArg::F_SETFL(OFlag::empty()))?;
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads a YAML file as text. The encoding is UTF-8, unless a byte order mark says otherwise.
pub(crate) fn read_source(path: &Path, name: String) -> Result<Arc<Source>, Diagnostic> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Diagnostic::in_file(&name, format!("can't read this file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Diagnostic::in_file(&name, "this file is over the limit of 16 MiB for YAML")
            .with_help("split it, or move long content to files named by `source`"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let source = Arc::new(Source { name, text: text.into_owned() });
    if malformed {
        return Err(Span::new(&source, 0, 0)
            .find("\u{fffd}")
            .error("this file is not valid UTF-8")
            .with_help("save it as UTF-8"));
    }
    Ok(source)
}
