//! The lines of an `authorized_keys` file.

use std::collections::BTreeSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Digest, Invalid};

/// Lines that are each a public key, with any options, or a comment.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AuthorizedKeys(Vec<String>);

/// Whether `encoded` is a whole key of this type. As RFC 4253 says, a key is a series of strings
/// that each start with their length, and the first is its type.
fn is_key(kind: &str, encoded: &str) -> bool {
    let Ok(blob) = STANDARD.decode(encoded) else { return false };
    let (mut strings, mut rest) = (Vec::new(), &blob[..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let Some((string, after)) = after.split_at_checked(u32::from_be_bytes(*length) as usize)
        else {
            return false;
        };
        strings.push(string);
        rest = after;
    }
    let expected = match kind {
        "ssh-ed25519" => 2,
        "ssh-dss" => 5,
        _ if kind.starts_with("sk-ecdsa-") => 4,
        _ => 3,
    };
    rest.is_empty() && strings.len() == expected && strings[0] == kind.as_bytes()
}

/// Returns the type and the comment of the key on a line.
fn parse(line: &str) -> Option<(&str, String)> {
    let words = Vec::from_iter(line.split_ascii_whitespace());
    let at = words.windows(2).position(|pair| is_key(pair[0], pair[1]))?;
    let quotes = words[..at].concat().replace("\\\"", "").matches('"').count();
    (quotes % 2 == 0).then(|| (words[at], words[at + 2..].join(" ")))
}

fn is_remark(line: &str) -> bool {
    line.is_empty() || line.starts_with('#')
}

impl AuthorizedKeys {
    pub fn text(&self) -> String {
        self.0.iter().flat_map(|line| [line, "\n"]).collect()
    }

    /// Names each line of a file for a report. A line that is no key could be anything, so it is
    /// named only by its digest.
    pub fn describe(text: &str) -> BTreeSet<String> {
        let describe = |line: &str| {
            let digest = Digest::of(line.as_bytes()).hex();
            match parse(line).filter(|_| !is_remark(line)) {
                Some((kind, comment)) => {
                    format!("{kind} {digest:.16} {comment:.60}").trim_end().into()
                }
                None => format!("(no key) {digest:.16}"),
            }
        };
        text.lines().filter(|line| !line.trim().is_empty()).map(describe).collect()
    }

    fn add(&mut self, text: &str) -> Result<(), Invalid> {
        if text.contains("PRIVATE KEY-----") {
            return Err(Invalid::new(
                "authorizedKeys",
                "holds a private key",
                "use the `.pub` file, and replace the key pair, because its private key is exposed",
            ));
        }
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if !is_remark(line) && parse(line).is_none()
                || line.contains(|c: char| c.is_control() && c != '\t')
            {
                let help = "paste the whole line of a `.pub` file, such as `ssh-ed25519 AAAA... ann@laptop`";
                return Err(Invalid::new(line, "is not an ssh public key", help));
            }
            self.0.push(line.into());
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for AuthorizedKeys {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for AuthorizedKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of ssh public keys")
    }

    fn visit_str<E: Error>(mut self, text: &str) -> Result<Self, E> {
        self.add(text).map(|()| self).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(text) = items.next_element::<String>()? {
            self.add(&text).map_err(A::Error::custom)?;
        }
        Ok(self)
    }
}
