//! Conditions on the labels of Prometheus targets.

use std::fmt;
use std::str::FromStr;

/// Each condition is a label, an operator and a value. The query is built from these parts, so the
/// user's text is never read as PromQL.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selector(Vec<(String, &'static str, String)>);

impl Selector {
    pub(crate) fn all_of(selectors: &[Self]) -> Self {
        Self(selectors.iter().flat_map(|it| it.0.clone()).collect())
    }
}

/// Parses a quoted or unquoted value, and returns it with the rest of the text.
fn value(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (value, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        let is_plain = !value.trim().is_empty() && !value.contains(['"', '=', '{', '}']);
        return is_plain.then(|| (value.trim().into(), rest));
    };
    let (mut value, mut chars) = (String::new(), text[1..].chars());
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            c => value.push(c),
        }
    }
}

fn parse(text: &str) -> Option<Selector> {
    let text = text.trim();
    let mut rest =
        text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(text).trim();
    let mut conditions = Vec::new();
    while !rest.is_empty() {
        let (label, after) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
        label.chars().next().filter(|c| !c.is_ascii_digit() && !label.starts_with("__"))?;
        let operator =
            ["=~", "!~", "!=", "="].into_iter().find(|it| after.trim_start().starts_with(it))?;
        let (value, after) = value(after.trim_start()[operator.len()..].trim_start())?;
        conditions.push((label.into(), operator, value));
        rest = if after.trim().is_empty() {
            ""
        } else {
            after.trim_start().strip_prefix(',')?.trim_start()
        };
    }
    (!conditions.is_empty()).then_some(Selector(conditions))
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).ok_or(
            "write `LABEL=VALUE`, and separate several labels with commas; `!=`, `=~` and `!~` \
             work too",
        )
    }
}

/// Writes the conditions as PromQL, with a comma after each one.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(label, operator, value)| {
            write!(f, "{label}{operator}{},", serde_json::Value::from(&**value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_means_the_same_and_nothing_else_gets_through() {
        let written = |text: &str| text.parse::<Selector>().ok().map(|it| it.to_string());
        for text in ["ring=canary", "ring = 'canary'", " {ring=\"canary\",} "] {
            assert_eq!(written(text).unwrap(), "ring=\"canary\",");
        }
        assert_eq!(written(r#"a=~b|c, d!="e,\"}""#).unwrap(), r#"a=~"b|c",d!="e,\"}","#);
        for text in [
            "",
            "{}",
            "canary",
            "ring=",
            "ring==a",
            "a=\"b\"} or up{",
            "a=b} or up{c=d",
            "__name__=up",
        ] {
            assert_eq!(written(text), None, "{text}");
        }
    }
}
