//! The labels that a fleet declares, and the values that each label may have.

use std::fmt;
use std::str::FromStr;

use regex_lite::Regex;
use serde::Deserialize;

use crate::diagnostic::suggest;
use crate::values::{Invalid, as_text};

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Input {
    /// What the label means.
    pub(super) description: Option<String>,
    /// Whether every Host must have the label.
    pub(super) required: bool,
    /// The value for a Host that doesn't have the label.
    pub(super) default: Option<String>,
    /// The values that the label may have.
    one_of: Option<Vec<String>>,
    /// A regular expression that the whole value must match.
    #[schemars(with = "Option<String>")]
    pattern: Option<Pattern>,
    /// The smallest number that the value may be.
    #[schemars(with = "Option<f64>")]
    min: Option<Bound>,
    /// The largest number that the value may be.
    #[schemars(with = "Option<f64>")]
    max: Option<Bound>,
}

impl Input {
    pub(super) fn check_default(&self, name: &str) -> Result<(), Invalid> {
        self.default.as_deref().map_or(Ok(()), |value| self.check(name, value))
    }

    pub(super) fn check(&self, name: &str, value: &str) -> Result<(), Invalid> {
        let invalid =
            |help: String| Err(Invalid::new(value, &format!("is not a valid `{name}`"), help));
        if let Some(allowed) =
            self.one_of.as_ref().filter(|allowed| !allowed.iter().any(|it| it == value))
        {
            return invalid(suggest(value, &Vec::from_iter(allowed.iter().map(String::as_str))));
        }
        if let Some(pattern) =
            self.pattern.as_ref().filter(|pattern| !pattern.whole.is_match(value))
        {
            return invalid(format!(
                "the Fleet's `inputs` require the whole value to match {pattern}"
            ));
        }
        match (value.parse::<Bound>().ok(), self.min, self.max) {
            (_, None, None) => Ok(()),
            (None, ..) => invalid("the Fleet's `inputs` require a number".into()),
            (Some(number), Some(min), _) if number < min => {
                invalid(format!("the least allowed is {min}"))
            }
            (Some(number), _, Some(max)) if number > max => {
                invalid(format!("the most allowed is {max}"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Debug)]
struct Pattern {
    written: String,
    whole: Regex,
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let whole = Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
        let invalid = |error: regex_lite::Error| {
            Invalid::new(text, "is not a regular expression", error.to_string())
        };
        Ok(Self { written: text.into(), whole: whole.map_err(invalid)? })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(f)
    }
}

as_text!(Pattern);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Bound(f64);

impl FromStr for Bound {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Self).ok_or_else(|| {
            Invalid::new(text, "is not a number", "write digits, such as `10` or `0.5`")
        })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(Bound);
