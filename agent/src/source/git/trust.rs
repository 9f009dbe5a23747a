//! Chooses the fetched revision that may be enforced.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use datum_providers::Failure;

use super::keys::Keyring;
use super::{BRANCH, Fetched, Repository};
use crate::settings::{Git, Require};
use crate::source::{Reason, Refusal, Revision};

/// The trusted key that signed an object, or the reason why there is none.
type Verdict = Result<String, Reason>;

/// The name of a tag, and the id of its object if the tag is annotated.
type Tag = (String, Option<String>);

impl Repository {
    pub(super) fn choose(&self, git: &Git) -> Result<Fetched, Failure> {
        let tip = self.commit(BRANCH)?;
        if git.require != Require::None {
            check_signers(git)?;
        }
        Ok(match git.require {
            Require::None => {
                Fetched { revision: Some(self.revision(&tip, None)?), ..Fetched::default() }
            }
            Require::SignedTag => self.choose_tag(git, &tip)?,
            Require::SignedCommit => match self.verify("commit", &tip, git)? {
                Ok(key) => Fetched {
                    revision: Some(self.revision(&tip, Some(key))?),
                    ..Fetched::default()
                },
                Err(reason) => {
                    self.refusal(&tip, &format!("commit {tip:.12}"), reason, git)?.into()
                }
            },
        })
    }

    fn revision(&self, commit: &str, signer: Option<String>) -> Result<Revision, Failure> {
        Ok(Revision { id: commit.into(), time: self.time_of(commit)?, signer })
    }

    fn verify(&self, kind: &str, id: &str, git: &Git) -> Result<Verdict, Failure> {
        if let Some(keyring) = &git.keyring
            && let Some(key) = self.openpgp_signer(kind, id, keyring)?
        {
            return Ok(Ok(key));
        }
        let signers = [("gpg.ssh.allowedSignersFile".into(), git.signers.to_string_lossy().into())];
        let output =
            self.finish(&mut self.command(&[&format!("verify-{kind}"), "--raw", id], &signers))?;
        let key = output.stderr.split_whitespace().rfind(|word| word.starts_with("SHA256:"));
        if let Some(key) = key.filter(|_| output.status.success()) {
            return Ok(Ok(key.into()));
        }
        if output.stderr.contains("cannot run ssh-keygen") {
            return Err(Failure::new("signatures can't be checked without ssh-keygen")
                .help("install OpenSSH's client"));
        }
        let is_signed = self.run(&["cat-file", kind, id])?.contains(" SIGNATURE-----");
        Ok(Err(if is_signed { Reason::UntrustedSigner } else { Reason::Unsigned }))
    }

    fn refusal(
        &self,
        commit: &str,
        what: &str,
        reason: Reason,
        git: &Git,
    ) -> Result<Refusal, Failure> {
        let signers = git.signers.display();
        let keyring = git.keyring.as_ref().map(|path| path.display());
        let or_keyring = keyring.map(|path| format!(" or {path}")).unwrap_or_default();
        let failure = match reason {
            Reason::Unsigned => Failure::new(format!("{what} is not signed")),
            _ => Failure::new(format!(
                "{what} has no valid signature from a key in {signers}{or_keyring}"
            )),
        };
        let help = format!(
            "push a later revision, signed with an ssh key that {signers} lists as `NAME \
             ssh-ed25519 KEY`, or with an OpenPGP key in `trust.keyring`"
        );
        Ok(Refusal::new(reason, Some(self.revision(commit, None)?), failure.help(help)))
    }

    /// Returns the tags on the branch that match the pattern, grouped by commit.
    fn tags(&self, git: &Git) -> Result<BTreeMap<String, Vec<Tag>>, Failure> {
        let format = "--format=%(refname:strip=2) %(objecttype) %(objectname) %(*objecttype) %(*objectname) %(tag)";
        let pattern = git.tag_pattern.as_deref().unwrap_or("*");
        let mut tags: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for line in self.run(&["tag", "--list", format, "--merged", BRANCH, "--", pattern])?.lines()
        {
            let (name, commit, object) = match line.split(' ').collect::<Vec<_>>()[..] {
                // The signed name must match, or a tag for another ring could be pushed under this
                // name.
                [name, "tag", object, "commit", commit, signed] => {
                    (name, commit, (name == signed).then(|| object.into()))
                }
                [name, "commit", commit, ..] => (name, commit, None),
                _ => continue,
            };
            tags.entry(commit.into()).or_default().push((name.into(), object));
        }
        Ok(tags)
    }

    /// Verifies tags from the newest down, so that a long history of tags costs nothing.
    fn choose_tag(&self, git: &Git, tip: &str) -> Result<Fetched, Failure> {
        let (mut tags, mut refusal) = (self.tags(git)?, None);
        while !tags.is_empty() {
            let args: Vec<_> = ["merge-base", "--independent"]
                .into_iter()
                .chain(tags.keys().map(String::as_str))
                .collect();
            let (before, mut good) = (tags.len(), Vec::new());
            for commit in self.run(&args)?.lines() {
                match self.verify_tags(tags.get(commit).map_or(&[], Vec::as_slice), git)? {
                    (name, Ok(key)) => good.push((name, self.revision(commit, Some(key))?)),
                    (name, Err(reason)) => {
                        refusal.get_or_insert(self.refusal(
                            commit,
                            &format!("the tag {name}"),
                            reason,
                            git,
                        )?);
                        tags.remove(commit);
                    }
                }
            }
            if tags.len() < before {
                continue;
            }
            if good.len() > 1 {
                let names = Vec::from_iter(good.iter().map(|(name, _)| name.as_str())).join(", ");
                let failure = Failure::new(format!(
                    "none of the signed tags {names} descends from all the others"
                ));
                return Ok(Refusal::new(
                    Reason::AmbiguousTag,
                    Some(self.revision(tip, None)?),
                    failure.help("tag a commit that descends from all of them"),
                )
                .into());
            }
            return Ok(Fetched {
                revision: good.pop().map(|(_, revision)| revision),
                refusal,
                ..Fetched::default()
            });
        }
        let pattern = git.tag_pattern.as_deref().unwrap_or("*");
        let none = Failure::new(format!("no tag on the branch {} matches {pattern}", git.branch))
            .help("push a signed one");
        Ok(refusal
            .unwrap_or(Refusal::new(Reason::Unsigned, Some(self.revision(tip, None)?), none))
            .into())
    }

    /// Checks each tag of one commit, and returns the most favourable result.
    fn verify_tags(&self, tags: &[Tag], git: &Git) -> Result<(String, Verdict), Failure> {
        let mut best = (String::new(), Err(Reason::Unsigned));
        for (name, object) in tags {
            let verdict = object
                .as_ref()
                .map_or(Ok(Err(Reason::Unsigned)), |object| self.verify("tag", object, git))?;
            if best.1 == Err(Reason::Unsigned) || verdict.is_ok() {
                best = (name.clone(), verdict);
            }
        }
        Ok(best)
    }
}

fn check_signers(git: &Git) -> Result<(), Failure> {
    const ROLE: &str = "list of signers";
    if let Some(keyring) = &git.keyring {
        let help = "write the signers' public keys to it with `gpg --export`";
        check_key_file(keyring, "keyring", help)?;
        Keyring::read(keyring)?;
        // A host with a keyring needs no ssh keys, as long as no other user can add some.
        if !git.signers.exists() {
            return datum_providers::check_trusted(&git.signers, ROLE);
        }
    }
    check_key_file(&git.signers, ROLE, "write a line `NAME ssh-ed25519 KEY` for each signer")
}

fn check_key_file(path: &Path, role: &str, help_if_missing: &str) -> Result<(), Failure> {
    let shown = path.display();
    let metadata = path.metadata().map_err(|error| {
        Failure::io(format!("read the {role} {shown}"), error).help(help_if_missing)
    })?;
    if metadata.mode() & 0o022 != 0
        || ![0, nix::unistd::geteuid().as_raw()].contains(&metadata.uid())
    {
        return Err(Failure::new(format!("other users can write to the {role} {shown}"))
            .help("make root the owner of the file, and set its mode to 0644"));
    }
    datum_providers::check_trusted(path, role)
}
