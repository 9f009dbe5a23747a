//! `facts` as text, and the note that an answer rests on samples.

use datum_manifests::{FACT_NAMES, printable};
use serde_json::{Map, Value};

/// Writes one line for each value, under the name by which an expression reads it.
pub(crate) fn facts(facts: &Map<String, Value>) -> String {
    let mut text = String::new();
    for (name, value) in FACT_NAMES.iter().filter_map(|name| facts.get_key_value(*name)) {
        write_lines(&mut text, &format!("facts.{name}"), value);
    }
    text
}

fn write_lines(text: &mut String, name: &str, value: &Value) {
    match value {
        Value::Null => {}
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                let is_word = key.starts_with(char::is_alphabetic)
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                let key =
                    if is_word { format!(".{key}") } else { format!("[{}]", Value::from(&**key)) };
                write_lines(text, &format!("{name}{key}"), value);
            }
        }
        _ => text.extend([&*printable(&format!("{name} = {value}")), "\n"]),
    }
}

pub(crate) fn sampled_facts(names: &[&str]) -> String {
    format!(
        "note: this answer uses sample values for these facts: {}\n  help: specify real values with \
         `--facts FILE`, or under `facts` on a Host or a Layer\n",
        names.join(", ")
    )
}
