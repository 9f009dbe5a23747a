use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared, inode};
use crate::content::Content;
use crate::values::{
    AbsolutePath, Arguments, Check, Target, TargetRef, Validator, Value, Want, WrittenCheck,
};

/// The lines between `# BEGIN datum NAME` and `# END datum NAME` in another program's file.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Block {
    /// Required. The path of the file. The file must already exist.
    pub path: AbsolutePath,
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The lines of the block. They may contain placeholders.
    #[serde(skip_serializing)]
    content: Option<Box<str>>,
    /// A file that contains the lines of the block. datum copies the lines unchanged.
    #[serde(skip_serializing)]
    source: Option<Box<str>>,
    /// A template file for the lines of the block. The file uses placeholders, or Jinja if its name
    /// ends in `.j2`.
    #[serde(skip_serializing)]
    template: Option<Box<str>>,
    /// The characters that start a comment in this file (`#` by default). datum closes a comment
    /// such as `<!--` or `/*` on the same line.
    comment: Option<String>,
    /// Where to add a new block: `end` (the default) or `start`. datum doesn't move an existing
    /// block.
    #[serde(default)]
    position: Position,
    /// A validator that checks the whole new file before datum installs it.
    #[serde(rename = "validate", skip_serializing)]
    written_check: Option<Box<WrittenCheck>>,
    /// The validator, if it is given by name.
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    pub validate: Option<Validator>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    validate_command: Option<Arguments>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    body: Option<Content>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Position {
    #[default]
    End,
    Start,
}

/// A line that begins or ends a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marker<'a> {
    pub comment: &'a str,
    pub begins: bool,
    pub name: &'a str,
    /// Whether the line opens a comment such as `<!--`, and doesn't close it.
    pub is_left_open: bool,
}

/// The comment signs that don't end with their line, each with the sign that ends it.
const PAIRED_COMMENTS: [(&str, &str); 12] = [
    ("<!--", "-->"),
    ("/*", "*/"),
    ("/**", "*/"),
    ("/*!", "*/"),
    ("(*", "*)"),
    ("{#", "#}"),
    ("{-", "-}"),
    ("{{/*", "*/}}"),
    ("<#", "#>"),
    ("<%#", "%>"),
    ("<%--", "--%>"),
    ("--[[", "]]"),
];

fn closing_sign(comment: &str) -> Option<&'static str> {
    PAIRED_COMMENTS.iter().find(|pair| pair.0 == comment).map(|pair| pair.1)
}

impl Block {
    pub fn check(&self) -> Option<Check<'_>> {
        Check::of(self.validate, &self.validate_command)
    }

    /// The size limit of a file that holds a block, and therefore of a block.
    pub const LARGEST: u64 = 16 << 20;

    pub fn comment(&self) -> &str {
        self.comment.as_deref().unwrap_or("#")
    }

    pub fn goes_first(&self) -> bool {
        self.position == Position::Start
    }

    /// Reads a line as a marker. Any comment sign and any spacing are accepted, because otherwise
    /// reformatting the file would make datum add the block a second time.
    pub fn marker<'a>(&self, line: &'a [u8]) -> Option<Marker<'a>> {
        let line = std::str::from_utf8(line).ok()?.trim_start_matches('\u{feff}');
        let line = line.trim();
        let closed = (PAIRED_COMMENTS.iter().filter(|pair| line.starts_with(pair.0)))
            .find_map(|pair| line.strip_suffix(pair.1));
        let (before, name) = closed.unwrap_or(line).trim_end().rsplit_once(char::is_whitespace)?;
        let before = before.trim_end().strip_suffix("datum")?.trim_end();
        let (comment, begins) = before
            .strip_suffix("BEGIN")
            .map(|it| (it, true))
            .or(before.strip_suffix("END").map(|it| (it, false)))?;
        let comment = comment.trim_end();
        let is_comment = comment == self.comment() || !comment.contains(char::is_alphanumeric);
        let is_left_open = closed.is_none() && closing_sign(comment).is_some();
        is_comment.then_some(Marker { comment, begins, name, is_left_open })
    }

    /// Returns `text` as a comment line of this file, without a line break.
    pub fn comment_line(&self, text: &str) -> String {
        match closing_sign(self.comment()) {
            Some(end) => format!("{} {text} {end}", self.comment()),
            None => format!("{} {text}", self.comment()),
        }
    }

    /// Returns content as it is written between the markers, with a final line break. The error
    /// completes a sentence that starts with "this content".
    pub fn lines(&self, mut content: Vec<u8>) -> Result<Vec<u8>, &'static str> {
        if content.split(|&byte| byte == b'\n').any(|line| self.marker(line).is_some()) {
            return Err("holds a line that reads as a block's marker");
        }
        content.extend(content.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        Ok(content)
    }

    fn read_body(&mut self, resolver: &mut Resolver<'_>) -> Option<Content> {
        let (field, body) = match (self.content.take(), self.source.take(), self.template.take()) {
            (Some(text), ..) => ("content", resolver.text(&text)),
            (_, Some(path), _) => {
                ("source", Content::bytes(resolver.bytes("source", &path, Self::LARGEST)?))
            }
            (.., Some(path)) => ("template", resolver.template(&path)?),
            _ => {
                resolver.refuse(
                    "content",
                    "a Block needs content",
                    "add `content`, `source` or `template`",
                );
                return None;
            }
        };
        let mut bytes = Vec::new();
        if body.write_to(&mut bytes).is_err() {
            // The content holds a secret, so it can only be checked on the host.
            return Some(body);
        }
        let refuse =
            |fault| resolver.refuse(field, format!("this content {fault}"), "remove that line");
        self.lines(bytes).map_err(refuse).ok().map(Content::bytes)
    }
}

impl Spec for Block {
    const TARGET: &'static str = "`path` and `name`";
    const TARGET_FIELD: Option<&'static str> = Some("path");
    const KEY_FIELDS: &'static [&'static str] = &["comment"];
    const HOLDS_CONFIGURATION: bool = true;
    const CONTENT_FIELDS: &'static [&'static str] = &["content", "source", "template"];
    const CONTENT_PATHS: &'static [&'static str] = &["source", "template"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        if self.comment() == "<!--"
            && self.state == Presence::Present
            && resolver.name().contains("--")
        {
            let message =
                "an XML comment can't contain `--`, and the block's markers include this name";
            resolver.refuse("name", message, "use a single `-`");
        }
        inode::check_path(&self.path, resolver);
        WrittenCheck { named: self.validate, command: self.validate_command } =
            inode::file_check(self.written_check.take(), resolver);
        self.comment = self.comment.take().map(|it| it.trim().into()).filter(|it| it != "#");
        if self.comment().is_empty() || self.comment().contains(char::is_control) {
            resolver.refuse(
                "comment",
                "this can't start a comment",
                "write a sign such as \"#\", \"//\" or \";\", in quotes",
            );
        }
        if self.state == Presence::Present && resolver.at_most_one(Self::CONTENT_FIELDS) {
            self.body = self.read_body(resolver);
        }
    }

    fn target(&self, name: &str) -> Target {
        Target::Block(format!("{}#{name}", self.path))
    }

    fn claims<'a>(&'a self, _: &'a Target) -> Claims<'a> {
        Claim::path(self.path.as_str(), Extent::Part).into()
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        let content = self.body.as_ref().map(|body| match body.secret_parts() {
            Some(_) => Want::new("content", Value::Sensitive { as_declared: true }),
            None => Want::new("content", Value::Content(body.digest())),
        });
        declared([content, Want::text("comment", Some(self.comment()))])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        used(TargetRef::Path(self.path.as_str()));
    }

    fn program_field(&self) -> Option<&'static str> {
        self.validate_command.as_ref().map(|_| "validate")
    }

    fn content(&self) -> Option<&Content> {
        self.body.as_ref()
    }
}
