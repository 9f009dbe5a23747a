//! `render`, `explain` and `affected` as text.

use datum_manifests::{Digest, Explanation, Manifest, Provenance, Rendered, printable};
use serde_json::{Value, json};

use super::table::{self, Row};
use super::{BOLD, DIM, GREEN, PLAIN, RED, YELLOW, paint};

/// JSON is YAML too, so only text of several lines needs another form.
fn yaml(value: &Value) -> String {
    let is_plain = |text: &str| {
        text.starts_with(|c: char| c.is_alphabetic() || c == '/')
            && text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c))
    };
    match value.as_str() {
        Some(text) if is_plain(text) => text.into(),
        Some(text)
            if text.ends_with('\n')
                && !text.ends_with("\n\n")
                && !text.starts_with([' ', '\n']) =>
        {
            text.split_terminator('\n')
                .fold("|".into(), |all, line| format!("{all}\n    {}", printable(line)))
        }
        _ => printable(&value.to_string()).into_owned(),
    }
}

pub(crate) fn rendering(manifest: &Manifest, resources: &[Rendered<'_>]) -> String {
    let mut text =
        format!("# host: {}\n# manifest: {}\n", printable(manifest.host()), manifest.digest());
    for (label, value) in manifest.labels() {
        text += &format!("# label {label}: {}\n", printable(value));
    }
    let expected = json!(manifest.expectation());
    for (fact, value) in
        expected.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        text += &format!("# expect {fact}: {}\n", yaml(value));
    }
    for resource in resources {
        let (kind, name) = (resource.reference.kind(), resource.reference.name());
        text += &format!(
            "---\ndatum: v1alpha1\ntype: {}\nname: {}\n",
            paint(BOLD, kind),
            paint(BOLD, name)
        );
        for (key, edges) in [
            ("requires", &resource.requires),
            ("restartOn", &resource.restart_on),
            ("reloadOn", &resource.reload_on),
            ("runOn", &resource.run_on),
        ] {
            if !edges.is_empty() {
                text += &edges
                    .iter()
                    .fold(format!("{key}:\n"), |all, edge| format!("{all}  - {edge}\n"));
            }
        }
        for (key, value) in [
            ("policy", &resource.policy),
            ("during", &resource.during),
            ("reboot", &resource.reboot),
            ("settle", &resource.settle),
            ("validate", &resource.validate),
            ("validate", &resource.validate_command),
            ("onFailure", &resource.on_failure),
        ] {
            text.extend(value.as_ref().map(|value| format!("{key}: {}\n", yaml(value))));
        }
        text += "desired:\n";
        text.extend(
            resource.desired.iter().map(|(field, value)| format!("  {field}: {}\n", yaml(value))),
        );
    }
    text
}

fn short(value: &str) -> String {
    let cut = &value[..value.floor_char_boundary(60)];
    if cut.len() < value.len() { format!("{cut}...") } else { value.into() }
}

fn place(setting: &Provenance) -> String {
    let layer = setting.layer.as_ref().map(|layer| format!("{layer}, ")).unwrap_or_default();
    format!("{layer}{}:{}", setting.file, setting.line.unwrap_or(0))
}

pub(crate) fn explanation(explanation: &Explanation) -> String {
    let layers = explanation.layers.iter().map(|layer| {
        let (style, verb) = if layer.matched { (GREEN, "matches") } else { (DIM, "no match") };
        let mut row =
            Row::new(style, verb, &layer.name, &format!("precedence {}", layer.precedence));
        row.remark(&layer.reasons.join("; "));
        row
    });
    let fields = explanation.fields.iter().map(|field| {
        let resolved = field.resolved_text.as_ref().or(field.resolved.as_ref());
        let mut row = Row::new(PLAIN, "", &field.field, &short(resolved.unwrap_or(&field.value)));
        row.remark(&place(field));
        if resolved.is_some() {
            row.line(DIM, &format!("written as {}", short(&field.value)));
        }
        for loser in &field.overrode {
            row.line(
                DIM,
                &format!("overrides {}: {} ({})", loser.field, short(&loser.value), place(loser)),
            );
        }
        row
    });
    let title = paint(
        BOLD,
        format_args!(
            "{} on {}",
            printable(&explanation.reference.to_string()),
            printable(&explanation.host)
        ),
    );
    let is_had =
        explanation.layers.is_empty() || explanation.layers.iter().any(|layer| layer.matched);
    let verdict = if is_had { "" } else { "no layer that declares it selects this host" };
    let text = format!(
        "{title}\n\n{}{}{verdict}",
        table::render(&Vec::from_iter(layers)),
        table::render(&Vec::from_iter(fields))
    );
    text.trim_end().to_owned() + "\n"
}

/// How a host or a resource differs between two revisions.
pub(crate) struct Difference {
    pub(crate) name: String,
    pub(crate) change: &'static str,
    /// The digest of a host's manifest, before and after.
    pub(crate) digests: Option<[Option<Digest>; 2]>,
}

impl Difference {
    pub(crate) fn json(&self, key: &str) -> Value {
        match self.digests {
            Some([from, to]) => {
                json!({key: self.name, "change": self.change, "from": from, "to": to})
            }
            None => json!({key: self.name, "change": self.change}),
        }
    }

    pub(super) fn row(&self) -> Row {
        let style = match self.change {
            "added" => GREEN,
            "changed" => YELLOW,
            _ => RED,
        };
        Row::new(
            style,
            self.change,
            &self.name,
            if self.change == "fails" { "`datum validate` says why" } else { "" },
        )
    }
}
