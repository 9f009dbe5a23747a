//! The public keys that secrets are encrypted to.

use std::fmt;
use std::str::FromStr;

use base64::Engine;

use super::{Invalid, as_text};

/// The length of an age public key, and the characters that follow its `age1`.
const AGE_LENGTH: usize = 62;
const BECH32: &str = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
/// An ssh key's data names its type, and then gives the length of the 32 bytes that follow.
const ED25519_START: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

/// An age public key, or an ed25519 ssh public key without its comment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublicKey(String);

impl PublicKey {
    pub(crate) fn is_ssh(&self) -> bool {
        self.0.starts_with("ssh-")
    }
}

fn is_age_key(text: &str) -> bool {
    let is_bech32 = |rest: &str| rest.chars().all(|c| BECH32.contains(c));
    text.len() == AGE_LENGTH && text.strip_prefix("age1").is_some_and(is_bech32)
}

fn is_ed25519_key(data: &str) -> bool {
    let bytes = base64::engine::general_purpose::STANDARD.decode(data).unwrap_or_default();
    bytes.strip_prefix(ED25519_START).is_some_and(|key| key.len() == 32)
}

impl FromStr for PublicKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match Vec::from_iter(text.split_whitespace())[..] {
            [key] if is_age_key(key) => Ok(Self(key.into())),
            [kind @ "ssh-ed25519", data, ..] if is_ed25519_key(data) => {
                Ok(Self(format!("{kind} {data}")))
            }
            // The text is not quoted in the error, because it may be a private key.
            _ => Err(Invalid {
                message: "this is not a public key".into(),
                help: "write the `age1...` that `datum secret keygen` prints, or an `ssh-ed25519 ...` line".into(),
            }),
        }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(PublicKey);
