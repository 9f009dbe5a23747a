//! The tree that a YAML document is parsed into.

use foldhash::HashMap;

use crate::diagnostic::Span;

/// Most keys and values are short enough to need no allocation of their own.
pub(crate) type SmallString = compact_str::CompactString;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) span: Span,
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Scalar(SmallString, ScalarType),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// The type that YAML itself gives to a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScalarType {
    Text,
    Null,
    /// A null in a settings file, where it means "use the default".
    Unset,
    Flag,
    Number,
    /// Text under `computed` that holds Jinja, and is evaluated when it is used.
    Computed,
    /// Text that came from a variable or an expression. Braces in it are never filled in.
    Filled,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: SmallString,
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
        matches!(self.shape, Shape::Scalar(_, ScalarType::Null | ScalarType::Unset))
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

    /// Returns the keys that lead from this node to the first Jinja on a dotted path, followed by
    /// the rest of the path. Returns `None` if the path and its value hold no Jinja.
    pub(crate) fn keys_through_jinja<'a>(&self, path: &'a str) -> Option<Vec<&'a str>> {
        if matches!(self.shape, Shape::Scalar(_, ScalarType::Computed)) {
            return Some(path.split('.').collect());
        }
        if let Some(value) = self.get(path) {
            return value.has_scalar(&|_, kind| kind == ScalarType::Computed).then(|| vec![path]);
        }
        let (key, rest) = path.split_once('.')?;
        Some([vec![key], self.get(key)?.keys_through_jinja(rest)?].concat())
    }

    /// Merges `over` into this node. Maps merge by key, and `over` replaces anything else.
    pub(crate) fn merged_with(self, over: &Node) -> Node {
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
                    *own = Node { span: own.span.clone(), shape }.merged_with(&entry.value);
                }
                None => entries.push(entry.clone()),
            }
        }
        Node { span: over.span.clone(), shape: Shape::Map(entries) }
    }

    /// Gives another type to every scalar that `wants` it, in this node and below it.
    pub(crate) fn retype(&mut self, new: ScalarType, wants: &impl Fn(&str, ScalarType) -> bool) {
        match &mut self.shape {
            Shape::Scalar(text, old) if wants(text, *old) => *old = new,
            Shape::Scalar(..) => {}
            Shape::List(items) => items.iter_mut().for_each(|item| item.retype(new, wants)),
            Shape::Map(entries) => entries.iter_mut().for_each(|it| it.value.retype(new, wants)),
        }
    }

    /// Whether this node, or any node below it, is a scalar that passes the test.
    pub(crate) fn has_scalar(&self, test: &impl Fn(&str, ScalarType) -> bool) -> bool {
        match &self.shape {
            Shape::Scalar(text, kind) => test(text, *kind),
            Shape::List(items) => items.iter().any(|item| item.has_scalar(test)),
            Shape::Map(entries) => entries.iter().any(|entry| entry.value.has_scalar(test)),
        }
    }

    /// Whether this is a scalar that was written on one line, without quotes.
    pub(crate) fn is_unquoted(&self) -> bool {
        self.text().is_some_and(|text| self.span.covers(text)) && !self.span.follows_a_quote()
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
    pub(crate) fn one_line(&self) -> String {
        let join = |parts: Vec<String>| parts.join(", ");
        match &self.shape {
            Shape::Scalar(text, _) => text.to_string(),
            Shape::List(items) => format!("[{}]", join(items.iter().map(Self::one_line).collect())),
            Shape::Map(all) => format!(
                "{{{}}}",
                join(all.iter().map(|it| format!("{}: {}", it.key, it.value.one_line())).collect())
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
