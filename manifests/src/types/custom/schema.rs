//! The JSON Schema that an Extension gives for `desired`: reading it, and checking fields by it.

use boon::{
    CompileError, Compiler, ErrorKind, InstanceToken, SchemaIndex, Schemas, SchemeUrlLoader,
    ValidationError,
};
use serde::de::IgnoredAny;
use serde_json::{Map, Value as Json, json};

use super::definition::{CustomField, Form};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, printable, quoted};
use crate::values::Rule;
use crate::yaml::{self, Data, Entry, Node, Shape};

/// The compiler needs an address for each schema. Nothing is ever fetched from it.
const ADDRESS: &str = "urn:datum:extension";
/// The values of these keywords are text, even if they look like a number or a boolean.
const TEXT_KEYWORDS: [&str; 6] = ["description", "title", "pattern", "format", "type", "required"];

pub(super) struct FieldSchema {
    /// The schema as the Extension gives it, with `state` added.
    pub(super) written: Json,
    compiled: Schemas,
    index: SchemaIndex,
}

impl FieldSchema {
    /// Returns the schema, and its fields in the order in which they are written.
    pub(super) fn read(node: &Node) -> Result<(Self, Vec<CustomField>), Vec<Diagnostic>> {
        yaml::read::<Map<String, Json>>(node).map_err(|error| vec![error])?;
        let mut written = keywords(node).map_err(|error| vec![error])?;
        // The schema is compiled as it is written first, so that the rest can rely on its form.
        compile(&written, node)?;
        let properties = node.get("properties").map_or(&[][..], Node::entries);
        let fields = properties.iter().map(|it| field(it, &written["properties"][&*it.key]));
        let fields = fields.collect::<Result<Vec<_>, _>>().map_err(|error| vec![error])?;
        let keywords = written.as_object().into_iter().flatten();
        let rules = keywords.filter(|(key, _)| *key != "properties").map(|(_, rule)| rule.clone());
        if has_inner_secret(&rules.collect()) {
            let error = node.span.error("`writeOnly` counts only on a field under `properties`");
            return Err(vec![error.with_help("move it there")]);
        }
        written["properties"]["state"] = json!({
            "enum": ["present", "absent"],
            "description": "`present`, the default, or `absent`.",
        });
        // The value of a secret is known only on the host, so only its presence is checked.
        let mut checked = written.clone();
        for secret in fields.iter().filter(|it| it.form == Form::Secret) {
            checked["properties"][&secret.name] = true.into();
        }
        let (compiled, index) = compile(&checked, node)?;
        Ok((Self { written, compiled, index }, fields))
    }

    /// Reads one field's value as the type that the schema gives it.
    pub(super) fn value(&self, entry: &Entry) -> Result<Json, Diagnostic> {
        typed(&entry.value, &self.written["properties"][&*entry.key])
    }

    /// Checks `fields`, which were read from `node`.
    pub(super) fn check(&self, fields: &Json, node: &Node) -> Vec<Diagnostic> {
        let help = "this rule comes from the Extension's `schema`; `datum types TYPE PATH` lists \
            the fields";
        let refusal = self.compiled.validate(fields, self.index).err();
        refusal.map_or_else(Vec::new, |error| diagnostics(&error, &self.written, node, help))
    }
}

fn compile(schema: &Json, node: &Node) -> Result<(Schemas, SchemaIndex), Vec<Diagnostic>> {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    // The default loader would read any file that a schema names.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let compiled = compiler
        .add_resource(ADDRESS, schema.clone())
        .and_then(|()| compiler.compile(ADDRESS, &mut schemas));
    let help = "`schema` is a JSON Schema of the 2020-12 draft";
    match compiled {
        Ok(index) => Ok((schemas, index)),
        Err(CompileError::ValidationError { src, .. }) => {
            Err(diagnostics(&src, &Json::Null, node, help))
        }
        Err(other) => {
            let message = format!("this schema can't be used: {}", printable(&other.to_string()));
            Err(vec![node.span.error(message).with_help(help)])
        }
    }
}

/// Turns a schema into JSON.
fn keywords(node: &Node) -> Result<Json, Diagnostic> {
    let keyword = |entry: &Entry| {
        let is_choice = ["enum", "const", "default"].contains(&&*entry.key);
        let is_text = TEXT_KEYWORDS.contains(&&*entry.key)
            || is_choice && node.get("type").and_then(Node::text) == Some("string");
        let value = match &entry.value.shape {
            _ if ["$ref", "$dynamicRef"].contains(&&*entry.key) => {
                let help = "write the schema out; a YAML anchor can repeat a part of it";
                let message = format!("an Extension's schema can't use `{}`", entry.key);
                return Err(entry.key_span.error(message).with_help(help));
            }
            Shape::Scalar(text, _) if is_text => text.as_str().into(),
            Shape::List(items) if is_text => items.iter().map(Node::one_line).collect(),
            _ => keywords(&entry.value)?,
        };
        Ok((entry.key.to_string(), value))
    };
    match &node.shape {
        Shape::Map(entries) => entries.iter().map(keyword).collect(),
        Shape::List(items) => items.iter().map(keywords).collect(),
        Shape::Scalar(..) => Ok(Data::from(node).to_json()),
    }
}

fn field(entry: &Entry, schema: &Json) -> Result<CustomField, Diagnostic> {
    let refuse = |fault: &str, help: &str| {
        Err(entry.key_span.error(format!("{} {fault}", quoted(&entry.key))).with_help(help))
    };
    let is_name = entry.key.starts_with(|c: char| c.is_ascii_alphabetic())
        && entry.key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_name {
        return refuse(
            "is not a valid field name",
            "start with a letter, and use letters, digits, _ and -",
        );
    }
    if entry.key == "state" {
        return refuse("is a field of every extension", "remove it from the schema");
    }
    if has_inner_secret(schema) {
        let help = "make the secret a field of its own, directly under `properties`";
        return refuse("has `writeOnly` on a nested field, which datum couldn't hide", help);
    }
    let form = match (schema["writeOnly"] == true, schema["uniqueItems"] == true) {
        (true, _) if schema["type"] != "string" => {
            return refuse("is `writeOnly`, so it must be text", "add `type: string`");
        }
        (true, _) => Form::Secret,
        (false, true) => Form::Set,
        (false, false) => Form::Plain,
    };
    let rule = if schema["readOnly"] == true { Rule::Fixed } else { Rule::Equal };
    let marks = ["readOnly", "writeOnly"].into_iter().filter(|mark| schema[mark] == true);
    let traits = Vec::from_iter(schema["type"].as_str().into_iter().chain(marks)).join(", ");
    let mut description = schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    if !traits.is_empty() {
        description = format!("{} ({traits})", description.trim_end());
    }
    Ok(CustomField { rule, form, ..CustomField::new(&entry.key, &printable(description.trim())) })
}

fn has_inner_secret(schema: &Json) -> bool {
    let is_or_has = |inner: &Json| inner["writeOnly"] == true || has_inner_secret(inner);
    match schema {
        Json::Object(keywords) => keywords.values().any(is_or_has),
        Json::Array(schemas) => schemas.iter().any(is_or_has),
        _ => false,
    }
}

/// The wanted type decides what a scalar means, as it does in the fields of a built-in type.
fn typed(node: &Node, schema: &Json) -> Result<Json, Diagnostic> {
    let member = |entry: &Entry| {
        let own = schema["properties"].get(&*entry.key).unwrap_or(&schema["additionalProperties"]);
        Ok((entry.key.to_string(), typed(&entry.value, own)?))
    };
    match schema["type"].as_str() {
        Some("string") => yaml::read::<String>(node).map(Json::from),
        Some("boolean") => yaml::read::<bool>(node).map(Json::from),
        Some("integer") => yaml::read::<i64>(node).map(Json::from),
        Some("number") => {
            let text = yaml::read::<String>(node)?;
            let refusal = |_| node.span.error(format!("{} is not a number", quoted(&text)));
            text.parse().map(Json::Number).map_err(refusal)
        }
        Some("array") => {
            yaml::read::<Vec<IgnoredAny>>(node)?;
            node.items().iter().map(|item| typed(item, &schema["items"])).collect()
        }
        Some("object") => {
            yaml::read::<Map<String, Json>>(node)?;
            node.entries().iter().map(member).collect()
        }
        _ => {
            let as_written = yaml::read::<Json>(node)?;
            let is_a_choice = schema["enum"].as_array().is_some_and(|it| it.contains(&as_written));
            Ok(if is_a_choice { as_written } else { Data::from(node).to_json() })
        }
    }
}

/// Returns an error for each cause of a refusal, at the place in `root` that it is about.
fn diagnostics(
    error: &ValidationError<'_, '_>,
    schema: &Json,
    root: &Node,
    help: &str,
) -> Vec<Diagnostic> {
    let is_choice = matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_));
    if !error.causes.is_empty() && !is_choice {
        let causes = error.causes.iter().flat_map(|cause| diagnostics(cause, schema, root, help));
        return causes.take(MAX_SHOWN_ERRORS + 1).collect();
    }
    let (mut node, mut subject) = (root, String::from("these fields are"));
    for token in &error.instance_location.tokens {
        let inner = match token {
            InstanceToken::Prop(key) => {
                subject = format!("{} is", quoted(key));
                node.get(key)
            }
            InstanceToken::Item(position) => node.items().get(*position),
        };
        node = inner.unwrap_or(node);
    }
    let reasons = match is_choice && !error.causes.is_empty() {
        true => Vec::from_iter(error.causes.iter().map(|it| reason(it, schema))).join(", or "),
        false => reason(error, schema),
    };
    vec![node.span.error(format!("{subject} not valid: {}", printable(&reasons))).with_help(help)]
}

/// The library says only "not failed" for a `not`, so this shows what is ruled out.
fn reason(error: &ValidationError<'_, '_>, schema: &Json) -> String {
    let pointer = error.schema_url.split_once('#').filter(|_| matches!(error.kind, ErrorKind::Not));
    match pointer.and_then(|(_, pointer)| schema.pointer(pointer)?.get("not")) {
        Some(ruled_out) => format!("the schema rules out {ruled_out}"),
        None => error.kind.to_string(),
    }
}
