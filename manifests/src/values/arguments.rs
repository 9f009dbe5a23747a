//! A program and its arguments.

use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::Invalid;

/// A program and its arguments. No shell ever reads them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Arguments(Vec<String>);

impl Arguments {
    /// Returns an absolute path, or a name to look for in the system's directories.
    pub fn program(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    /// Returns the words after the program.
    pub fn rest(&self) -> &[String] {
        self.0.get(1..).unwrap_or_default()
    }

    fn new(words: Vec<String>) -> Result<Self, Invalid> {
        let all = Self(words);
        let (program, help) = (all.program(), "write a list of words, such as `[createdb, shop]`");
        if program.is_empty() || program.starts_with('-') {
            return Err(Invalid::new(program, "is not a program", help));
        }
        if !program.starts_with('/') && program.contains([' ', '/']) {
            let help = format!("no shell is used, so {help}; start a path with `/`");
            return Err(Invalid::new(program, "is not a program's name or absolute path", help));
        }
        match all.0.iter().find(|word| word.contains('\0')) {
            Some(word) => Err(Invalid::new(word, "holds a NUL character", "remove it")),
            None => Ok(all),
        }
    }

    pub(super) fn read<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        let words = Vec::deserialize(de::value::SeqAccessDeserializer::new(list))?;
        Self::new(words).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Arguments {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Words;

        impl<'de> Visitor<'de> for Words {
            type Value = Arguments;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of words")
            }

            fn visit_str<E: de::Error>(self, line: &str) -> Result<Arguments, E> {
                let help =
                    "no shell is used, so write each word as an item, as in `[createdb, shop]`";
                Err(E::custom(Invalid::new(line, "is not a list", help)))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Arguments, A::Error> {
                Arguments::read(list)
            }
        }

        input.deserialize_any(Words)
    }
}

/// Shows the words as a YAML list, so that each one's ends are clear.
impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |c: char| c.is_alphanumeric() || "/._-=@+".contains(c);
        let shown =
            self.0.iter().map(|word| match !word.is_empty() && word.chars().all(is_plain) {
                true => word.clone(),
                false => serde_json::Value::from(&**word).to_string(),
            });
        write!(f, "[{}]", Vec::from_iter(shown).join(", "))
    }
}
