//! The signing keys of package repositories.

use serde::Serialize;

use super::Content;

const ARMOUR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

/// An OpenPGP public key, armoured or binary.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct SigningKey {
    content: Content,
    #[serde(skip)]
    is_armoured: bool,
}

impl SigningKey {
    /// The size limit in bytes. No real keyring for one repository comes near it.
    pub const LARGEST: u64 = 4 << 20;

    /// Checks that the bytes are a public key. Armoured text is normalized, so its encoding and
    /// line ends don't change the digest. The error completes a sentence whose subject is the file.
    pub fn new(bytes: Vec<u8>) -> Result<Self, &'static str> {
        // These bytes start a public-key packet in the legacy and current formats (RFC 9580, 4.2).
        if matches!(bytes.first(), Some(0x98..=0x9a | 0xc6)) {
            return Ok(Self { content: Content::bytes(bytes), is_armoured: false });
        }
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.contains("PRIVATE KEY") || matches!(bytes.first(), Some(0x94..=0x96 | 0xc5)) {
            return Err("is a private key, which only the signer may have");
        }
        let start = text.find(ARMOUR).ok_or("is not an OpenPGP public key")?;
        if !text.contains("-----END PGP PUBLIC KEY BLOCK-----") {
            return Err("is cut short");
        }
        let normal: String = text[start..].trim_end().lines().flat_map(|it| [it, "\n"]).collect();
        Ok(Self { content: Content::bytes(normal.into()), is_armoured: true })
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn is_armoured(&self) -> bool {
        self.is_armoured
    }
}
