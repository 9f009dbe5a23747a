//! `passwordRef`: a hash, compared here and handed to chpasswd on its input.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use datum_manifests::SecretName;

use crate::command;
use crate::failure::Failure;
use crate::options::Options;
use crate::secret::Secret;

/// Well within what a pipe takes without a reader.
const LONGEST: usize = 1024;

pub(super) struct Hash(Arc<Secret>);

/// A leading `!` only locks the password, which is not this field's business.
fn unlocked(hash: &[u8]) -> &[u8] {
    &hash[hash.iter().take_while(|&&byte| byte == b'!').count()..]
}

impl Hash {
    pub(super) fn read(options: &Options, name: &SecretName) -> Result<Self, Failure> {
        let secret = options.secret_store().get(name)?;
        let hash = unlocked(secret.line());
        let is_hash = matches!(hash, [] | [b'*'])
            || (hash.starts_with(b"$") && hash.iter().filter(|&&it| it == b'$').count() >= 3);
        if !is_hash
            || secret.line().len() > LONGEST
            || hash.iter().any(|&byte| byte == b':' || !byte.is_ascii_graphic())
        {
            return Err(Failure::new(format!("the secret {name} is not a password hash"))
                .help("store the one line that `mkpasswd` or `openssl passwd -6` prints, not the password"));
        }
        Ok(Self(secret))
    }

    pub(super) fn matches(&self, held: &str) -> bool {
        // An empty field lets anyone in, which `!` alone does not.
        !held.is_empty() && unlocked(held.as_bytes()) == unlocked(self.0.line())
    }

    pub(super) fn command(&self, user: &str) -> Result<Command, Failure> {
        let feed = || -> std::io::Result<_> {
            let (reader, mut writer) = std::io::pipe()?;
            [user.as_bytes(), b":", self.0.line(), b"\n"]
                .iter()
                .try_for_each(|part| writer.write_all(part))?;
            Ok(reader)
        };
        let mut chpasswd = command::program("chpasswd");
        chpasswd
            .arg("--encrypted")
            .stdin(feed().map_err(|error| Failure::io("run `chpasswd`", error))?);
        Ok(chpasswd)
    }
}
