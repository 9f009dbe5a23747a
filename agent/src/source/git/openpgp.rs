//! Checks OpenPGP signatures with `gpgv`. git can only call `gpg`, which would bring in a trust
//! database and an agent.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use datum_providers::{Failure, command};

use super::Repository;
use super::keys::Keyring;

const BEGINNING: &[u8] = b"-----BEGIN PGP SIGNATURE-----";

/// A Git object, taken apart as gitformat-signature(5) describes.
#[derive(Default)]
struct Signed {
    payload: Vec<u8>,
    signature: Vec<u8>,
}

fn lines(object: &[u8]) -> impl Iterator<Item = &[u8]> {
    object.split_inclusive(|&byte| byte == b'\n')
}

impl Signed {
    /// A commit's signature is a header, whose further lines start with a space. The commit may
    /// have one for each hash algorithm, and the payload has neither.
    fn of_commit(object: &[u8], id: &str) -> Self {
        let own: &[u8] = if id.len() == 40 { b"gpgsig " } else { b"gpgsig-sha256 " };
        let (mut signed, mut lines) = (Self::default(), lines(object));
        let mut header: &[u8] = b"";
        for line in lines.by_ref() {
            let continued = line.strip_prefix(b" ");
            header = if continued.is_some() { header } else { line };
            if let Some(first) = header.strip_prefix(own) {
                signed.signature.extend(continued.unwrap_or(first));
            } else if !header.starts_with(b"gpgsig ") && !header.starts_with(b"gpgsig-sha256 ") {
                signed.payload.extend(line);
            }
            if line == b"\n" {
                break;
            }
        }
        signed.payload.extend(lines.flatten());
        signed
    }

    /// A tag's signature follows its message.
    fn of_tag(object: &[u8]) -> Self {
        let lines = Vec::from_iter(lines(object));
        let start = lines.iter().rposition(|line| line.starts_with(BEGINNING));
        let (payload, signature) = lines.split_at(start.unwrap_or(lines.len()));
        Self { payload: payload.concat(), signature: signature.concat() }
    }
}

impl Repository {
    /// Returns the fingerprint of the key in the keyring that has signed a commit or a tag.
    pub(super) fn openpgp_signer(
        &self,
        kind: &str,
        id: &str,
        keyring: &Path,
    ) -> Result<Option<String>, Failure> {
        let failed = |error| Failure::io("write out a signature to check it", error);
        let work = tempfile::tempdir_in(self.directory()).map_err(failed)?;
        let at = |name| work.path().join(name);
        // A message need not be UTF-8, so the object doesn't pass through a string.
        let file = File::create(at("object")).map_err(failed)?;
        self.finish(self.command(&["cat-file", kind, id], &[]).stdout(file))?.success()?;
        let object = fs::read(at("object")).map_err(failed)?;
        let Signed { payload, signature } =
            if kind == "tag" { Signed::of_tag(&object) } else { Signed::of_commit(&object, id) };
        if !signature.starts_with(BEGINNING) {
            return Ok(None);
        }
        if command::locate("gpgv").is_none() {
            return Err(Failure::new("OpenPGP signatures can't be checked without gpgv")
                .help("install the package gpgv, or gnupg2 on Red Hat and related systems"));
        }
        let keys = Keyring::read(keyring)?.packets;
        for (name, bytes) in [("keys.gpg", keys), ("signature", signature), ("payload", payload)] {
            fs::write(at(name), bytes).map_err(failed)?;
        }
        let mut gpgv = command::program("gpgv");
        gpgv.env("GNUPGHOME", work.path()).args(["--status-fd", "1", "--keyring"]);
        gpgv.args(["keys.gpg", "signature", "payload"].map(at)).stdout(Stdio::piped());
        let output = self.finish(&mut gpgv)?;
        Ok(signer_in(&output.stdout).filter(|_| output.status.success()))
    }
}

/// gpgv succeeds for a key that has expired or is revoked, but then it doesn't say GOODSIG. The last
/// word of VALIDSIG is the primary key, also if a subkey has signed.
fn signer_in(status: &str) -> Option<String> {
    let only = |word: &str| {
        let mut found =
            status.lines().filter_map(|it| it.strip_prefix("[GNUPG:] ")?.strip_prefix(word));
        found.next().filter(|_| found.next().is_none())
    };
    only("GOODSIG ")?;
    only("VALIDSIG ")?.split(' ').next_back().map(String::from)
}
