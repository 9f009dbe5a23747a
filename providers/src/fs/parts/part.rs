//! What a kind of part has to implement.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::PathBuf;

use datum_manifests::{Target, Value};

use super::text::{Edit, Text, Versions};

/// The piece of a shared file that one resource manages. It displays as a phrase such as "the block
/// hosts".
///
/// All parts of a file are given the same [`Text`], and their edits are made together. To keep that
/// linear, a kind of part scans the text through [`Text::index`].
pub(crate) trait Part: Display + Sync {
    /// The part's target, if its file is at `path`.
    fn target_in(&self, path: &str) -> Target;

    /// Turns declared content into the form in which [`Part::find`] would return it. The error
    /// completes a sentence that begins with "the content".
    fn normalize(&self, content: Vec<u8>) -> Result<Vec<u8>, &'static str>;

    /// The content of a part that has no `content`, `source` or `template`.
    fn declared_content(&self) -> Option<Vec<u8>> {
        None
    }

    /// Whether the part, which was found with the content `found`, needs no change.
    fn is_as_wanted(&self, _text: &Text, found: &[u8], wanted: &[u8]) -> bool {
        found == wanted
    }

    /// Says what else decides over this part. `read` returns the files that a glob matches.
    fn warnings(&self, _text: &Text, _read: &ReadFiles<'_>) -> Vec<String> {
        Vec::new()
    }

    /// What an error says of a part that has a [`Damage`].
    fn predicament(&self) -> &'static str {
        "is damaged"
    }

    /// The field that reports this content, and its value if the content isn't sensitive.
    fn report(&self, content: &[u8]) -> (&'static str, Value);

    /// Returns `None` if the text doesn't have the part.
    fn find<'t>(&self, text: &'t Text) -> Result<Option<FoundPart<'t>>, Damage>;

    /// The edits that give the part this content, or that remove the part if there is no content.
    fn edit(&self, text: &Text, content: Option<&[u8]>) -> Result<Vec<Edit>, Damage>;

    /// The edits to the current text that put this part back as the earlier text had it.
    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage>;
}

/// Returns the path and the bytes of each file that a glob matches, from the shared file's directory.
pub(crate) type ReadFiles<'a> = dyn Fn(&str) -> Vec<(PathBuf, Vec<u8>)> + 'a;

/// A part as it stands in a text.
pub(crate) struct FoundPart<'t> {
    pub(crate) content: Cow<'t, [u8]>,
    /// The observed fields other than the content. These are never sensitive.
    pub(crate) fields: Vec<(&'static str, Value)>,
}

/// Why a part can't be told apart from the text around it. A guess could take someone else's lines.
#[derive(Clone, Debug)]
pub(crate) struct Damage {
    pub(crate) why: String,
    pub(crate) help: &'static str,
}
