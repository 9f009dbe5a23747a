//! The settings under `maintenance`: windows, reboots and the reboot lock.

use std::path::PathBuf;
use std::str::FromStr;

use datum_manifests::AbsolutePath;
use datum_providers::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Settings;
use super::file::Parsed;
use super::read::Fault;
use crate::windows::{Phase, Window, read_zone};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    windows: Option<Vec<Parsed<Window>>>,
    timezone: Option<Parsed<ZoneName>>,
    reboot: Option<RebootMode>,
    lock: Option<WrittenLock>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct WrittenLock {
    etcd: Vec<String>,
    group: Option<Parsed<Group>>,
    slots: Option<Parsed<Slots>>,
    ca: Option<AbsolutePath>,
    certificate: Option<AbsolutePath>,
    key: Option<AbsolutePath>,
    user: Option<String>,
    password_file: Option<AbsolutePath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Maintenance {
    pub(crate) windows: Vec<Window>,
    timezone: Option<String>,
    pub(crate) reboot: RebootMode,
    pub(crate) lock: Option<LockSettings>,
}

/// Who reboots the host when a reboot is owed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RebootMode {
    #[default]
    Never,
    Manual,
    Maintenance,
    Automatic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LockSettings {
    pub(crate) etcd: Vec<String>,
    pub(crate) group: String,
    pub(crate) slots: u32,
    pub(crate) ca: Option<PathBuf>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    pub(crate) user: Option<String>,
    pub(crate) password_file: Option<PathBuf>,
}

/// The name of the hosts that share a lock. It is a part of their keys in etcd.
#[derive(Clone, Debug)]
pub(crate) struct Group(pub(crate) String);

impl FromStr for Group {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.parse().map(|super::HostName(name)| Self(name));
        name.map_err(|_| "is not a group's name\nstart with a letter or digit, and use only those and . _ + -")
    }
}

struct Slots(u32);

impl FromStr for Slots {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let slots = text.parse().ok().filter(|&slots| slots > 0);
        slots.map(Self).ok_or("is not a number of slots\nwrite a whole number, 1 or more")
    }
}

struct ZoneName(String);

impl FromStr for ZoneName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_+-".contains(c);
        if text.split('/').all(|part| !part.is_empty() && part.chars().all(allowed)) {
            return Ok(Self(text.into()));
        }
        Err("is not the name of a time zone\nwrite a name such as `Europe/Berlin` or `UTC`")
    }
}

impl From<WrittenLock> for LockSettings {
    fn from(lock: WrittenLock) -> Self {
        let path = |written: Option<AbsolutePath>| written.map(|it| it.as_path().to_owned());
        Self {
            etcd: lock.etcd.iter().map(|url| url.trim_end_matches('/').into()).collect(),
            group: lock.group.map_or("default".into(), |it| it.0.0),
            slots: lock.slots.map_or(1, |it| it.0.0),
            ca: path(lock.ca),
            certificate: path(lock.certificate),
            key: path(lock.key),
            user: lock.user,
            password_file: path(lock.password_file),
        }
    }
}

impl LockSettings {
    fn check(&self) -> Result<(), Fault> {
        let fault = |key, message: &str, help| Err((key, message.into(), help));
        let is_address = |url: &String| {
            let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
            rest.is_some_and(|it| !it.contains(['@', '?', '#']))
                && url.parse::<hyper::Uri>().is_ok()
        };
        let needs_tls = self.ca.is_some() || self.key.is_some() || self.user.is_some();
        let (lock, etcd) = ("maintenance.lock", "maintenance.lock.etcd");
        if self.etcd.is_empty() || !self.etcd.iter().all(is_address) {
            let help =
                "write a list such as `[https://etcd.example.com:2379]`, with no login in it";
            fault(etcd, "`maintenance.lock.etcd` needs the addresses of etcd", help)
        } else if self.certificate.is_some() != self.key.is_some() {
            fault(lock, "`certificate` and `key` go together", "set both")
        } else if self.user.is_some() != self.password_file.is_some() {
            fault(lock, "`user` and `passwordFile` go together", "set both")
        } else if needs_tls && self.etcd.iter().any(|url| url.starts_with("http://")) {
            fault(etcd, "a login or a certificate needs an encrypted connection", "use https")
        } else {
            Ok(())
        }
    }
}

impl Maintenance {
    /// The host's own `lock` replaces a bundle's as a whole, because its files and its login
    /// belong to one etcd.
    pub(super) fn merge(&mut self, Written { windows, timezone, reboot, lock }: Written) {
        if let Some(windows) = windows {
            self.windows = windows.into_iter().map(|it| it.0).collect();
        }
        self.timezone = timezone.map(|it| it.0.0).or(self.timezone.take());
        self.reboot = reboot.unwrap_or(self.reboot);
        self.lock = lock.map(Into::into).or(self.lock.take());
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        self.lock.as_ref().map_or(Ok(()), LockSettings::check)
    }

    pub(crate) fn is_configured(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn resolved(&self) -> [(&'static str, Value); 4] {
        let path = |path: &Option<PathBuf>| json!(path.as_ref().map(|it| it.to_string_lossy()));
        let lock = self.lock.as_ref().map(|lock| {
            json!({
                "etcd": lock.etcd,
                "group": lock.group,
                "slots": lock.slots,
                "ca": path(&lock.ca),
                "certificate": path(&lock.certificate),
                "key": path(&lock.key),
                "user": lock.user,
                "passwordFile": path(&lock.password_file),
            })
        });
        let windows = Vec::from_iter(self.windows.iter().map(|it| &it.written));
        [
            ("maintenance.windows", json!(windows)),
            ("maintenance.timezone", json!(self.timezone)),
            ("maintenance.reboot", json!(self.reboot)),
            ("maintenance.lock", json!(lock)),
        ]
    }
}

impl Settings {
    /// Returns how the windows stand now. If that can't be known they count as closed, and the
    /// failure says why.
    pub(crate) fn window_phase(&self) -> (Phase, Option<Failure>) {
        let Maintenance { windows, timezone, .. } = &self.maintenance;
        let unknown = Phase::Closed { opens: None };
        if windows.is_empty() {
            // The settings that were left out may have had windows. They have their own warning.
            let is_known = self.bundled.fault.is_none();
            return (if is_known { Phase::Unrestricted } else { unknown }, None);
        }
        match read_zone(timezone.as_deref()) {
            Ok(zone) => (Phase::at(Timestamp::now(), windows, &zone), None),
            Err(failure) => (unknown, Some(failure)),
        }
    }
}
