//! Reads the keys that may sign a revision: ssh keys, and an OpenPGP keyring.

use std::collections::HashSet;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use datum_providers::Failure;
use sha2::{Digest, Sha256};

use crate::paths;
use crate::settings::{Git, Require};

/// The packet type of a primary public key, in RFC 9580.
const PUBLIC_KEY: u8 = 6;
/// The packet type of a signature, and the signature type that revokes a primary key.
const SIGNATURE: u8 = 2;
const KEY_REVOCATION: u8 = 0x20;

/// Returns the fingerprint of each trusted key, spelt as a revision's signer is.
pub(super) fn trusted(git: &Git) -> Vec<String> {
    if git.require == Require::None {
        return Vec::new();
    }
    // A file that can't be read makes no key trusted, and the fetch reports why.
    let signers = paths::read(&git.signers).unwrap_or_default();
    let mut keys = Vec::from_iter(String::from_utf8_lossy(&signers).lines().filter_map(ssh_key));
    let keyring = git.keyring.as_deref().and_then(|path| Keyring::read(path).ok());
    keys.extend(
        keyring
            .into_iter()
            .flat_map(|it| it.keys)
            .filter(|it| !it.is_revoked)
            .map(|it| it.fingerprint),
    );
    keys
}

/// A line has names and options before its key. The key is the word that encodes the type before it.
fn ssh_key(line: &str) -> Option<String> {
    let words = Vec::from_iter(line.split_whitespace());
    words.first().filter(|first| !first.starts_with('#'))?;
    words.windows(2).find_map(|pair| {
        let key = STANDARD.decode(pair[1]).ok()?;
        let is_key = key.get(4..)?.starts_with(pair[0].as_bytes());
        is_key.then(|| format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(&key))))
    })
}

pub(super) struct Keyring {
    /// The keys in binary form, since gpgv reads no ASCII armour.
    pub(super) packets: Vec<u8>,
    keys: Vec<PrimaryKey>,
}

struct PrimaryKey {
    fingerprint: String,
    is_revoked: bool,
}

impl Keyring {
    pub(super) fn read(path: &Path) -> Result<Self, Failure> {
        let help = "write the signers' public keys to it with `gpg --export`";
        let bytes = paths::read(path)
            .map_err(|error| Failure::io_at("read the keyring", path, error).help(help))?;
        let is_binary = bytes.first().is_some_and(|first| first & 0x80 != 0);
        let packets = if is_binary { Some(bytes) } else { without_armour(&bytes) };
        let keyring =
            packets.and_then(|packets| Some(Self { keys: primary_keys(&packets)?, packets }));
        let keyring = keyring.filter(|it| !it.keys.is_empty()).ok_or_else(|| {
            Failure::new(format!("{} is not a file of OpenPGP public keys", path.display()))
                .help(help)
        })?;
        // gpgv looks only at the first copy of a key, and would miss a revocation in a later copy.
        let mut seen = HashSet::new();
        match keyring.keys.iter().find(|key| !seen.insert(&key.fingerprint)) {
            Some(key) => Err(Failure::new(format!(
                "{} holds the key {} twice",
                path.display(),
                key.fingerprint
            ))
            .help(
                "replace the file with the output of a single `gpg --export`, and don't append to \
                 it",
            )),
            None => Ok(keyring),
        }
    }
}

fn without_armour(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut packets = Vec::new();
    for block in str::from_utf8(bytes).ok()?.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1) {
        let lines = block.split_once("-----END ")?.0.lines().map(str::trim);
        // A header has a colon, and the checksum starts with `=`.
        let data: String = lines.filter(|it| !it.contains(':') && !it.starts_with('=')).collect();
        packets.extend(STANDARD_NO_PAD.decode(data.trim_end_matches('=')).ok()?);
    }
    Some(packets)
}

/// Returns nothing if the packets are damaged.
fn primary_keys(mut rest: &[u8]) -> Option<Vec<PrimaryKey>> {
    let mut all: Vec<PrimaryKey> = Vec::new();
    while !rest.is_empty() {
        let (kind, body);
        (kind, body, rest) = packet(rest)?;
        if kind == PUBLIC_KEY {
            all.push(PrimaryKey { fingerprint: fingerprint(body)?, is_revoked: false });
        } else if let (SIGNATURE, [4..=6, KEY_REVOCATION, ..], Some(key)) =
            (kind, body, all.last_mut())
        {
            key.is_revoked = true;
        }
    }
    Some(all)
}

/// Splits off one packet, and returns its type, its body and what follows. See RFC 9580, 4.2.
fn packet(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let (&header, rest) = bytes.split_first()?;
    let (kind, length, rest) = match (header >> 6, rest) {
        (0b10, _) if header & 3 != 3 => {
            let (length, rest) = rest.split_at_checked(1 << (header & 3))?;
            (header >> 2 & 0xf, number(length), rest)
        }
        (0b11, [length @ ..192, rest @ ..]) => (header & 0x3f, usize::from(*length), rest),
        (0b11, [high @ 192..224, low, rest @ ..]) => {
            (header & 0x3f, number(&[high - 192, *low]) + 192, rest)
        }
        (0b11, [255, a, b, c, d, rest @ ..]) => (header & 0x3f, number(&[*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (body, rest) = rest.split_at_checked(length)?;
    Some((kind, body, rest))
}

/// See RFC 9580, 5.5.4. GnuPG's version 5 differs from version 6 only in the first byte.
fn fingerprint(key: &[u8]) -> Option<String> {
    let long = |first: u8| {
        let length = u32::try_from(key.len()).ok()?.to_be_bytes();
        Some(Sha256::digest([&[first], &length[..], key].concat()).to_vec())
    };
    let digest = match key.first()? {
        4 => {
            let length = u16::try_from(key.len()).ok()?.to_be_bytes();
            sha1::Sha1::digest([&[0x99], &length[..], key].concat()).to_vec()
        }
        5 => long(0x9a)?,
        6 => long(0x9b)?,
        _ => return None,
    };
    Some(digest.iter().map(|byte| format!("{byte:02X}")).collect())
}
