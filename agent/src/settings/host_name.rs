//! `hostFrom`: the name that the machine gives itself, kept from its first pass onwards.

use std::path::PathBuf;

use datum_manifests::{Digest, printable};
use datum_providers::Failure;
use datum_providers::record::{self, Format, Found};
use serde::{Deserialize, Serialize};

use super::{HostName, Settings};
use crate::state::Locked;

const RECORD: &str = "host.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HostFrom {
    Hostname,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: Format,
    /// The digest of the machine id. A clone of this machine has another, and so takes a new name.
    machine: Digest,
    name: String,
}

/// Returns `None` while the machine has no id, as in an image that is being built.
fn this_machine() -> Option<Digest> {
    let text = std::fs::read_to_string("/etc/machine-id").ok()?;
    let id = text.trim();
    (!id.is_empty() && id != "uninitialized").then(|| Digest::of(id.as_bytes()))
}

pub(super) fn machine_name() -> Result<String, Failure> {
    let name = nix::unistd::gethostname()
        .map_err(|errno| Failure::io("get this machine's name", errno))?;
    Ok(name.to_string_lossy().into_owned())
}

impl Settings {
    /// `--host` overrides `hostFrom`.
    pub(crate) fn takes_name_from_machine(&self) -> bool {
        self.host.is_none() && self.host_from.is_some()
    }

    fn name_record(&self) -> Result<PathBuf, Failure> {
        Ok(self.state()?.join(RECORD))
    }

    /// A corrupt record is an error, because taking the name anew could change the host's role.
    fn recorded_name(&self) -> Result<Option<String>, Failure> {
        let path = self.name_record()?;
        match record::read::<Record>(&path)? {
            Found::Record(it) => Ok((Some(it.machine) == this_machine()).then_some(it.name)),
            Found::Nothing => Ok(None),
            Found::Corrupt(why) => {
                Err(Failure::new(format!("{} is corrupt: {why}", path.display()))
                    .help("check this machine's name, and then remove that file"))
            }
        }
    }

    pub(super) fn name_from_machine(&self) -> Result<String, Failure> {
        if let Some(name) = self.recorded_name()? {
            return Ok(name);
        }
        let name = machine_name()?;
        name.parse().map(|HostName(name)| name).map_err(|_: &str| {
            Failure::new(format!(
                "this machine's name, `{}`, is not a valid host name",
                printable(&name)
            ))
            .help("rename the machine, or set `host:` in agent.yaml instead of `hostFrom`")
        })
    }

    /// Keeps the name that a manifest has been resolved for. A name that matches no pattern has no
    /// manifest, so the `localhost` of an early boot is never kept.
    pub(crate) fn record_name(&self, name: &str, _: &Locked) -> Result<(), Failure> {
        if !self.takes_name_from_machine() || self.recorded_name()?.is_some() {
            return Ok(());
        }
        let Some(machine) = this_machine() else { return Ok(()) };
        record::write(&self.name_record()?, &Record { format: Format, machine, name: name.into() })
    }
}
