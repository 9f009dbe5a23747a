//! The Extension document, which declares a type and names the program that serves it.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::definition::{CustomField, CustomKind, Form};
use super::schema::FieldSchema;
use crate::content::{Content, ContentPath, ContentStore};
use crate::diagnostic::{Diagnostic, Span, printable, suggest};
use crate::header;
use crate::types::Extent;
use crate::values::{Digest, Invalid, Period, check_name, schema_of};
use crate::yaml::{self, Node};

/// Linux reads no more than this of a script's first line.
const FIRST_LINE_BYTES: u64 = 256;

/// A type that the manifests declare, and that a program observes and applies.
pub struct Extension {
    pub(super) kind: CustomKind,
    pub(super) schema: FieldSchema,
    /// This covers the program and all keys but `description`. It is part of each resource's digest.
    pub(super) digest: Digest,
    program: ExtensionProgram,
    identity: Vec<String>,
    timeout: Option<Duration>,
}

/// Where the program of an extension comes from.
#[derive(Debug)]
pub enum ExtensionProgram {
    /// A file beside the manifests.
    Source(Content),
    /// The name of a file in [`Extension::DIRECTORY`].
    Installed(String),
}

/// A new resource type, and the program that observes and changes its resources.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// The program, as a file beside the manifests.
    source: Option<String>,
    /// The program, as the name of a file in `/usr/lib/datum/extensions` on the host.
    program: Option<String>,
    /// What a resource of this type is, for `datum types`.
    #[serde(default)]
    description: String,
    /// The JSON Schema of `desired`. The field `state` is implied.
    #[serde(default, rename = "schema")]
    _schema: Option<serde_json::Map<String, Json>>,
    /// The fields that hold a path which the resource owns.
    #[serde(default)]
    claims: Vec<String>,
    /// The fields that say which thing a resource is. No two resources may agree on all of them.
    #[serde(default)]
    identity: Vec<String>,
    /// How long one run of the program may take.
    timeout: Option<Period>,
}

/// An Extension whose own keys haven't been read yet.
pub(crate) struct ExtensionDocument {
    pub(super) name: String,
    /// The place of the name.
    pub(super) span: Span,
    node: Node,
}

impl Extension {
    /// The directory of the programs that are installed on a host.
    pub const DIRECTORY: &str = "/usr/lib/datum/extensions";
    pub(crate) const TYPE: &str = "Extension";

    pub fn program(&self) -> &ExtensionProgram {
        &self.program
    }

    /// Returns how long one run of the program may take, if the Extension says so.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Returns the text that tells a resource's target from all others of its type.
    pub(super) fn target_name(&self, name: &str, fields: &serde_json::Map<String, Json>) -> String {
        let value_of = |field: &String| {
            let value =
                fields.get(field).or(self.schema.written["properties"][field].get("default"));
            value.map_or(name.into(), |it| it.as_str().map_or_else(|| it.to_string(), String::from))
        };
        match &self.identity[..] {
            [] => name.into(),
            [only] => value_of(only),
            several => {
                let pairs = several.iter().map(|field| (field, value_of(field)));
                let given = pairs.filter(|(_, value)| !["", "false"].contains(&&**value));
                Vec::from_iter(given.map(|(field, value)| format!("{field}={value}"))).join(" ")
            }
        }
    }

    /// Returns the schema of an Extension document's own keys.
    pub(crate) fn document_schema() -> Json {
        schema_of::<Keys>()
    }
}

impl fmt::Debug for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)
    }
}

impl ExtensionDocument {
    pub(crate) fn is_one(node: &Node) -> bool {
        node.get("type").and_then(Node::text) == Some(Extension::TYPE)
    }

    pub(crate) fn read(node: Node, errors: &mut Vec<Diagnostic>) -> Option<Self> {
        header::check_version(&node).map_err(|error| errors.push(error)).ok()?;
        let (name, span) = header::required(&node, "name", errors)?;
        Some(Self { name, span, node })
    }

    /// Reads the keys and the program. A `source` starts from `base`.
    pub(super) fn declare(
        &self,
        base: &Path,
        store: &ContentStore,
    ) -> Result<Extension, Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let keys: Keys =
            yaml::read_fields(&self.node, &["datum", "type", "name"], &mut errors).ok_or(errors)?;
        let Some(written) = self.node.get("schema").filter(|it| !it.is_null()) else {
            let help =
                "list the fields under `schema: {properties: ...}`; with none, write `schema: {}`";
            return Err(vec![self.span.error("this Extension has no `schema`").with_help(help)]);
        };
        let (schema, mut fields) = FieldSchema::read(written)?;
        for name in &keys.claims {
            let at = plain_field(&fields, name).map_err(|it| self.refusal("claims", it))?;
            fields[at].claim = Some(Extent::Exact);
        }
        for name in &keys.identity {
            plain_field(&fields, name).map_err(|it| self.refusal("identity", it))?;
        }
        let description = keys.description.replace('\n', " ");
        let kind = CustomKind::declare(&self.name, &printable(description.trim()), &fields)
            .map_err(|invalid| self.refusal("name", invalid))?;
        let timeout = keys.timeout.map(|it| it.0);
        if timeout.is_some_and(|it| it.is_zero()) {
            let invalid =
                Invalid::new("timeout", "must be greater than zero", "write a time such as `2m`");
            return Err(self.refusal("timeout", invalid));
        }
        let program = self.program(&keys, base, store)?;
        let origin = match &program {
            ExtensionProgram::Source(content) => json!({"source": content}),
            ExtensionProgram::Installed(name) => json!({"program": name}),
        };
        let whole = json!([origin, schema.written, keys.claims, keys.identity, keys.timeout]);
        let digest = Digest::of(whole.to_string().as_bytes());
        Ok(Extension { kind, schema, digest, program, identity: keys.identity, timeout })
    }

    fn program(
        &self,
        keys: &Keys,
        base: &Path,
        store: &ContentStore,
    ) -> Result<ExtensionProgram, Vec<Diagnostic>> {
        match (&keys.source, &keys.program) {
            (Some(written), None) => (store.source(ContentPath { base, written }))
                .and_then(|content| check_start(&content, written).map(|()| content))
                .map(ExtensionProgram::Source)
                .map_err(|invalid| self.refusal("source", invalid)),
            (None, Some(name)) if check_name(name, "").is_ok() && !name.starts_with('.') => {
                Ok(ExtensionProgram::Installed(name.clone()))
            }
            (None, Some(name)) => {
                let help = format!("write the name of a file in {}", Extension::DIRECTORY);
                Err(self.refusal("program", Invalid::new(name, "is not a program's name", help)))
            }
            _ => {
                let help = "`source` is a file beside the manifests, and `program` is installed on the host";
                let error = self.span.error("an Extension needs either `source` or `program`");
                Err(vec![error.with_help(help)])
            }
        }
    }

    fn refusal(&self, key: &str, invalid: Invalid) -> Vec<Diagnostic> {
        vec![invalid.at(self.node.get(key).map_or(&self.span, |node| &node.span))]
    }
}

/// Returns the position of a field that is neither a secret nor a set.
fn plain_field(fields: &[CustomField], name: &str) -> Result<usize, Invalid> {
    fields.iter().position(|it| it.name == name && it.form == Form::Plain).ok_or_else(|| {
        let plain = fields.iter().filter(|it| it.form == Form::Plain).map(|it| &*it.name);
        Invalid::new(
            name,
            "is not a field that can be used here",
            suggest(name, &Vec::from_iter(plain)),
        )
    })
}

/// Refuses a file that Linux would not start. Its own error, on each host, would not say why.
fn check_start(content: &Content, written: &str) -> Result<(), Invalid> {
    let mut start = Vec::new();
    if let Some(path) = content.path() {
        File::open(path)
            .and_then(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start))
            .map_err(|error| Invalid::new(written, "can't be read", error.to_string()))?;
    }
    let (fault, help) = match start.split(|byte| *byte == b'\n').next().unwrap_or_default() {
        [b'#', b'!', .., b'\r'] => ("has Windows line endings", "save it with LF line endings"),
        [b'#', b'!', ..] | [0x7f, b'E', b'L', b'F', ..] => return Ok(()),
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            ("starts with a byte order mark", "save it as UTF-8 without that mark")
        }
        _ => ("is not a program", "start it with a line such as `#!/usr/bin/python3`"),
    };
    Err(Invalid::new(written, fault, help))
}
