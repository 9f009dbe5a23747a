//! The reboot lock. Each holder of a slot has the key `/datum/reboot/GROUP/HOST` in etcd.
//!
//! The keys have no lease. A host that never comes back keeps its slot, and so stops the others.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use datum_manifests::Digest;
use datum_providers::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::etcd::Etcd;
use crate::report;
use crate::settings::LockSettings;

/// An attempt is lost only to a host that got a slot, so the slots soon run out.
const MAX_ATTEMPTS: usize = 20;

pub(crate) struct RebootLock<'a> {
    etcd: Etcd<'a>,
    prefix: String,
    slots: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct Holder {
    pub(crate) host: String,
    /// The time by the holder's own clock.
    pub(crate) since: Option<Timestamp>,
    #[serde(skip)]
    machine: String,
}

/// The value of a holder's key. A key with any other value still takes up a slot.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    since: Option<Timestamp>,
    /// This keeps two machines that have one name from sharing a slot.
    machine: String,
}

pub(super) enum Answer {
    Taken,
    /// These hosts are in the way.
    Refused(Vec<Holder>),
}

impl<'a> RebootLock<'a> {
    pub(crate) fn new(settings: &'a LockSettings, group: &str) -> Result<Self, Failure> {
        let slots = usize::try_from(settings.slots).unwrap_or(usize::MAX);
        Ok(Self { etcd: Etcd::new(settings)?, prefix: format!("/datum/reboot/{group}/"), slots })
    }

    pub(crate) fn holders(&self) -> Result<Vec<Holder>, Failure> {
        Ok(self.read()?.0)
    }

    /// A host that has a slot already keeps that one, so a lost answer costs no second slot.
    pub(super) fn take(&self, host: &str) -> Result<Answer, Failure> {
        let machine = this_machine();
        for _ in 0..MAX_ATTEMPTS {
            let (holders, revision) = self.read()?;
            match holders.iter().find(|holder| holder.host == host) {
                Some(holder) if holder.machine == machine => return Ok(Answer::Taken),
                None if holders.len() < self.slots => {}
                _ => return Ok(Answer::Refused(holders)),
            }
            let stored = json!(Stored { since: Some(report::now()), machine: machine.clone() });
            let (key, range_end) = self.range();
            // etcd writes our key only if no key of the group was written since we counted them.
            let transaction = json!({
                "compare": [{
                    "key": key,
                    "range_end": range_end,
                    "target": "MOD",
                    "result": "LESS",
                    "mod_revision": revision.saturating_add(1).to_string(),
                }],
                "success": [{
                    "request_put": {"key": self.key(host), "value": BASE64.encode(stored.to_string())},
                }],
            });
            if self.etcd.call("kv/txn", &transaction)?["succeeded"] == true {
                return Ok(Answer::Taken);
            }
        }
        Err(Failure::new("other hosts kept taking the free slots of the reboot lock first"))
    }

    /// Frees this machine's slot, and leaves that of another machine with the same name.
    pub(super) fn give_back(&self, host: &str) -> Result<(), Failure> {
        let machine = this_machine();
        if self.holders()?.iter().any(|it| it.host == host && it.machine == machine) {
            self.release(host)?;
        }
        Ok(())
    }

    pub(crate) fn release(&self, host: &str) -> Result<(), Failure> {
        self.etcd.call("kv/deleterange", &json!({"key": self.key(host)})).map(drop)
    }

    fn key(&self, host: &str) -> String {
        BASE64.encode(format!("{}{host}", self.prefix))
    }

    /// The range ends before `0`, which is the character after `/`.
    fn range(&self) -> (String, String) {
        (self.key(""), BASE64.encode(format!("{}0", self.prefix.trim_end_matches('/'))))
    }

    /// Returns the holders, and the revision of etcd at which they were read.
    fn read(&self) -> Result<(Vec<Holder>, i64), Failure> {
        let (key, range_end) = self.range();
        let answer = self.etcd.call("kv/range", &json!({"key": key, "range_end": range_end}))?;
        let revision = answer["header"]["revision"].as_str().and_then(|it| it.parse().ok());
        let revision = revision.ok_or_else(|| Failure::new("etcd's answer has no revision"))?;
        let bytes = |it: &Value| BASE64.decode(it.as_str().unwrap_or_default()).unwrap_or_default();
        let holder = |pair: &Value| {
            let key = String::from_utf8_lossy(&bytes(&pair["key"])).into_owned();
            let Stored { since, machine } =
                serde_json::from_slice(&bytes(&pair["value"])).unwrap_or_default();
            Holder { host: key.strip_prefix(&self.prefix).unwrap_or(&key).into(), since, machine }
        };
        Ok((answer["kvs"].as_array().into_iter().flatten().map(holder).collect(), revision))
    }
}

/// machine-id(5) asks that the id itself never leave the host.
fn this_machine() -> String {
    let id = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
    Digest::of(format!("datum reboot lock {}", id.trim()).as_bytes()).hex()
}
