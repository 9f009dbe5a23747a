//! Files in the age format, and the keys that they are encrypted to and decrypted with.

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor, Encryptor, ssh, x25519};
use datum_manifests::PublicKey;
use secrecy::ExposeSecret;

use super::{KeyGroup, Secret};
use crate::failure::Failure;

/// The private keys in one file: age keys, or one ssh key.
pub struct Identity {
    path: PathBuf,
    keys: Vec<Box<dyn age::Identity>>,
    /// The public half of the first key.
    public_key: PublicKey,
}

impl Identity {
    /// Returns the text of a new identity file.
    pub fn generate() -> Secret {
        let key = x25519::Identity::generate();
        let comment = format!("# public key: {}\n", key.to_public());
        let text = [comment.as_str(), key.to_string().expose_secret(), "\n"].concat();
        Secret(text.into_bytes().into())
    }

    /// Reads an identity, and fails if another user could read or replace its file.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let secret = Secret::read_as(path, "identity", KeyGroup::Trusted)?;
        let text = str::from_utf8(secret.bytes()).unwrap_or_default();
        let keys = if text.starts_with("-----BEGIN") { ssh_key(text) } else { age_keys(text) };
        let identity = keys.and_then(|(keys, public_key)| {
            Some(Self { path: path.into(), keys, public_key: public_key.parse().ok()? })
        });
        identity.ok_or_else(|| {
            Failure::new(format!("{} holds no key that datum can use", path.display()))
                .help("use an age key, or an ed25519 ssh key, that has no passphrase")
        })
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// Decrypts a binary or an armored file. `name` is how an error refers to that file.
    pub fn decrypt(&self, name: &str, encrypted: &[u8]) -> Result<Secret, Failure> {
        let attempt = || -> Result<Vec<u8>, DecryptError> {
            let mut binary = Vec::with_capacity(encrypted.len());
            ArmoredReader::new(encrypted).read_to_end(&mut binary)?;
            let keys = self.keys.iter().map(|key| &**key as &dyn age::Identity);
            let mut reader = Decryptor::new_buffered(WholeHeader(&binary))?.decrypt(keys)?;
            let mut plain = Vec::with_capacity(binary.len());
            reader.read_to_end(&mut plain)?;
            Ok(plain)
        };
        attempt().map(|plain| Secret(plain.into())).map_err(|error| match error {
            DecryptError::NoMatchingKeys => {
                let (path, key) = (self.path.display(), &self.public_key);
                Failure::new(format!("can't decrypt {name}: it was not encrypted to {path}")).help(
                    format!("that identity's public key is {key}; list it in the fleet, and have a maintainer run `datum secret rekey`"),
                )
            }
            _ => Failure::new(format!("can't decrypt {name}: it is damaged, or is not an age file"))
                .help("restore the file, or write it again with `datum secret set`"),
        })
    }
}

type Keys = (Vec<Box<dyn age::Identity>>, String);

fn ssh_key(text: &str) -> Option<Keys> {
    let key = ssh::Identity::from_buffer(text.as_bytes(), None).ok()?;
    let key = Some(key).filter(|key| matches!(key, ssh::Identity::Unencrypted(_)))?;
    let public_key = ssh::Recipient::try_from(key.clone()).ok()?;
    Some((vec![Box::new(key)], public_key.to_string()))
}

fn age_keys(text: &str) -> Option<Keys> {
    let lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    let keys: Vec<x25519::Identity> = lines.map(|line| line.parse().ok()).collect::<Option<_>>()?;
    let public_key = keys.first()?.to_public().to_string();
    Some((keys.into_iter().map(|key| Box::new(key) as _).collect(), public_key))
}

/// Encrypts what `plain` holds to each of the keys.
pub fn encrypt<'a>(
    keys: impl IntoIterator<Item = &'a PublicKey>,
    mut plain: impl Read,
    to: impl Write,
) -> io::Result<()> {
    let recipients: Vec<_> = keys.into_iter().map(recipient).collect::<Result<_, _>>()?;
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|it| &**it as _))
        .map_err(|_| io::Error::other("there is no key to encrypt to"))?;
    let mut writer = encryptor.wrap_output(to)?;
    io::copy(&mut plain, &mut writer)?;
    writer.finish()?.flush()
}

fn recipient(key: &PublicKey) -> io::Result<Box<dyn age::Recipient>> {
    let text = key.to_string();
    match (text.parse::<x25519::Recipient>(), text.parse::<ssh::Recipient>()) {
        (Ok(key), _) => Ok(Box::new(key)),
        (_, Ok(key)) => Ok(Box::new(key)),
        _ => Err(io::Error::other(format!("the public key {key} is mistyped"))),
    }
}

/// Answers a request for a line with the whole header. The age crate parses the header from its
/// start after each line, which takes many seconds for a secret of thousands of hosts.
struct WholeHeader<'a>(&'a [u8]);

impl Read for WholeHeader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for WholeHeader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.0)
    }

    fn consume(&mut self, amount: usize) {
        self.0.consume(amount);
    }

    /// The header's last line starts with `---`.
    fn read_until(&mut self, delimiter: u8, header: &mut Vec<u8>) -> io::Result<usize> {
        let start = header.len();
        loop {
            let is_last = self.0.starts_with(b"---");
            if self.0.read_until(delimiter, header)? == 0 || is_last {
                return Ok(header.len() - start);
            }
        }
    }
}
