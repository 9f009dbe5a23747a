//! Which hosts use each secret, and whether its encrypted file was made for them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::recipients::{KeyHolder, Recipients, RecipientsRecord};
use super::validate::{Content, SharedMessages};
use crate::check::Checked;
use crate::content::{ContentPath, HostContext};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::fleet::Host;
use crate::load::Catalog;
use crate::values::{PublicKey, SecretName};

/// Who has to be able to read each secret of a fleet.
#[derive(Debug)]
pub struct SecretReaders {
    maintainers: Vec<PublicKey>,
    /// The hosts that use each secret, each with its key.
    hosts: BTreeMap<SecretName, BTreeMap<String, Option<PublicKey>>>,
}

impl SecretReaders {
    pub fn has_maintainers(&self) -> bool {
        !self.maintainers.is_empty()
    }

    pub fn is_used(&self, secret: &SecretName) -> bool {
        self.hosts.contains_key(secret)
    }

    /// Returns the keys to encrypt a secret to, or the hosts that use it and have no key.
    pub fn recipients(&self, secret: &SecretName) -> Result<Recipients, Vec<&str>> {
        let (mut recipients, mut keyless) = (Recipients::new(), Vec::new());
        let mut add = |key: &PublicKey, holder| {
            recipients.entry(key.clone()).or_default().insert(holder);
        };
        self.maintainers.iter().for_each(|key| add(key, KeyHolder::Maintainer));
        for (host, key) in self.hosts.get(secret).into_iter().flatten() {
            match key {
                Some(key) => add(key, KeyHolder::Host(host.clone())),
                None => keyless.push(host.as_str()),
            }
        }
        if keyless.is_empty() { Ok(recipients) } else { Err(keyless) }
    }
}

/// The records that describe their encrypted files as those are now.
pub(super) type CurrentRecords<'a> = BTreeMap<&'a SecretName, RecipientsRecord>;

impl Catalog {
    /// Resolves every host, to find the secrets that it uses. It fails if any host doesn't resolve,
    /// because that host would silently lose its secrets.
    pub fn secret_readers(&self) -> Result<SecretReaders, Diagnostics> {
        let Some(fleet) = &self.fleet else {
            let error = Diagnostic::in_file(&self.shown, "there is no Fleet here to list the keys");
            let help = "give the directory that holds the Fleet document; without a fleet, encrypt with the `age` program";
            return Err(Diagnostics::new(
                [self.errors.clone(), vec![error.with_help(help)]].concat(),
            ));
        };
        let (errors, hosts) = (SharedMessages::default(), Mutex::new(BTreeMap::new()));
        let summarize = |context: &HostContext<'_>, checked: Checked<'_>| {
            let names = checked.resources.iter().flat_map(|it| it.desired.secret_names());
            (context.host.public_key.clone(), BTreeSet::from_iter(names.cloned()))
        };
        let finished = self.each_host(&[], Content::Counts, summarize, |host, found| match found {
            Ok((key, secrets)) => {
                let mut hosts = hosts.lock().unwrap_or_else(PoisonError::into_inner);
                for secret in secrets {
                    let users: &mut BTreeMap<_, _> = hosts.entry(secret.clone()).or_default();
                    users.insert(host.to_owned(), key.clone());
                }
            }
            Err(found) => errors.add(host, found),
        });
        let mut errors = [self.errors.clone(), errors.into_vec()].concat();
        errors.extend(finished.err());
        if !errors.is_empty() {
            return Err(Diagnostics::new(errors));
        }
        let hosts = hosts.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(SecretReaders { maintainers: fleet.secret_keys.clone(), hosts })
    }

    /// Returns the record of a secret's recipients. It may describe an earlier encrypted file.
    pub fn recipients_record(&self, secret: &SecretName) -> Option<RecipientsRecord> {
        let path = ContentPath { base: Path::new(""), written: &secret.recipients_file() };
        RecipientsRecord::parse(&self.store.template(path).ok()?.text)
    }

    pub(super) fn current_records(&self) -> CurrentRecords<'_> {
        let mut records = CurrentRecords::new();
        for (name, file) in self.encrypted_files() {
            let digest = file.as_ref().ok().map(|file| file.digest());
            let record = self.recipients_record(name).filter(|it| Some(it.file) == digest);
            records.extend(record.map(|record| (name, record)));
        }
        records
    }

    /// Returns the errors and the notes about the encrypted secrets that a host uses.
    pub(super) fn check_secrets(
        &self,
        host: &Host,
        checked: &Checked<'_>,
        records: &CurrentRecords<'_>,
    ) -> Vec<Diagnostic> {
        let files = self.encrypted_files();
        if files.is_empty() {
            return Vec::new();
        }
        let (mut found, mut seen) = (self.harms_to_host_key(host, checked), BTreeSet::new());
        for (document, resource) in checked.documents.iter().zip(&checked.resources) {
            for name in resource.desired.secret_names().into_iter().filter(|it| seen.insert(*it)) {
                found.extend(match files.get(name) {
                    None => None,
                    Some(Err(invalid)) => Some(invalid.clone().at(&document.span)),
                    Some(Ok(_)) => check_reader(host, name, records.get(name), &document.span),
                });
            }
        }
        found
    }
}

fn check_reader(
    host: &Host,
    secret: &SecretName,
    record: Option<&RecipientsRecord>,
    span: &Span,
) -> Option<Diagnostic> {
    let (name, file) = (&host.name, secret.encrypted_file());
    let Some(record) = record else {
        let message = format!("datum can't tell which hosts can decrypt {file}");
        let record = secret.recipients_file();
        let help = format!(
            "{record} is missing, or describes another file; in a fleet, `datum secret rekey` writes it"
        );
        return Some(span.error(message).with_help(help).into_note());
    };
    let help = match &host.public_key {
        Some(key) if record.recipients.contains_key(key) => return None,
        Some(_) => "run `datum secret rekey --identity FILE`",
        None => "give the Host a `publicKey`, and run `datum secret rekey --identity FILE`",
    };
    Some(
        span.error(format!("{name} uses {file}, which was not encrypted to that host's key"))
            .with_help(help),
    )
}
