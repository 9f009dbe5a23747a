//! The steps of a reboot. Each step is on disk before it is taken, so the power may fail anywhere.

use std::process::Stdio;

use datum_manifests::printable;
use datum_providers::command::{self, Output};
use datum_providers::{Failure, record};
use nix::sys::statfs::{TMPFS_MAGIC, statfs};

use super::lock::{Answer, RebootLock};
use super::record::{Attempt, Claim, Record};
use super::{Causes, Health};
use crate::report::first_few;
use crate::settings::Settings;
use crate::state::{Locked, StateDirectory, boot_id, uptime};

const RECORD: &str = "reboot.json";

pub(crate) struct Rebooter<'a> {
    settings: &'a Settings,
    state: &'a Locked,
    boot_id: String,
    record: Record,
    saved: Record,
}

/// Whether this host has asked for a slot of the lock, and has not given it back.
pub(crate) fn may_hold_a_slot(state: &StateDirectory) -> bool {
    let record = state.read::<Record>(RECORD, false, &mut Vec::new());
    record.ok().flatten().is_some_and(|record| record.claim.is_some())
}

impl<'a> Rebooter<'a> {
    pub(crate) fn open(settings: &'a Settings, state: &'a Locked) -> Result<Self, Failure> {
        // Without its record, a host could reboot again for the same cause.
        let mut faults = Vec::new();
        let saved: Record = state.directory().read(RECORD, false, &mut faults)?.unwrap_or_default();
        if let Some(fault) = faults.pop() {
            let help = "remove that file, and check whether `datum fleet lock` lists this host";
            return Err(Failure::new(fault).help(help));
        }
        let (mut record, boot_id) = (saved.clone(), boot_id());
        record.follow_boot(&boot_id);
        Ok(Self { settings, state, boot_id, record, saved })
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    fn save(&mut self) -> Result<(), Failure> {
        if self.record != self.saved {
            record::write(&self.state.path().join(RECORD), &self.record)?;
            self.saved = self.record.clone();
        }
        Ok(())
    }

    pub(crate) fn end_row_if_settled(&mut self, causes: &Causes) -> Result<(), Failure> {
        self.record.follow_uptime(uptime(), causes);
        self.save()
    }

    /// A person's reboot ends a row of the agent's.
    pub(crate) fn end_row(&mut self) {
        self.record.in_a_row = 0;
    }

    /// Gives the slot back if it has served its purpose. Says whether it did.
    pub(crate) fn release_if_done(&mut self, health: Health) -> Result<bool, Failure> {
        if !self.record.should_release(&self.boot_id, health) {
            return Ok(false);
        }
        let stranded =
            self.record.claim.clone().filter(|_| self.settings.maintenance.lock.is_none());
        self.give_back()?;
        stranded.map_or(Ok(true), |claim| {
            let help =
                format!("run `datum fleet lock --group {} --release {}`", claim.group, claim.host);
            Err(Failure::new("the settings no longer say where the lock is").help(help))
        })
    }

    fn give_back(&mut self) -> Result<(), Failure> {
        if let Some((claim, lock)) =
            self.record.claim.as_ref().zip(self.settings.maintenance.lock.as_ref())
        {
            RebootLock::new(lock, &claim.group)?.give_back(&claim.host)?;
        }
        self.record.claim = None;
        self.save()
    }

    /// Takes a slot, and asks systemd to reboot. etcd may have been slow, so `last_check` gets to
    /// object in between.
    pub(crate) fn reboot(
        &mut self,
        causes: &Causes,
        last_check: impl FnOnce() -> Option<String>,
    ) -> Result<(), Failure> {
        self.check_host()?;
        self.take_slot()?;
        let refusal = match last_check() {
            Some(objection) => Failure::new(objection),
            None => match self.ask_systemd(causes)? {
                None => return Ok(()),
                Some(refusal) => refusal,
            },
        };
        // If etcd can't be reached now, the claim stays on disk for the next pass to give back.
        let _ = self.release_if_done(Health::Failed);
        Err(refusal)
    }

    fn check_host(&self) -> Result<(), Failure> {
        let state = self.state.path();
        if statfs(state).is_ok_and(|it| it.filesystem_type() == TMPFS_MAGIC) {
            let message =
                format!("{} is in memory, so datum would forget the reboot", state.display());
            return Err(Failure::new(message).help("keep the state directory on a disk"));
        }
        match self.system_state()?.as_str() {
            "initializing" | "starting" | "running" | "degraded" => Ok(()),
            // A reboot now would bring back a host that someone is switching off.
            "stopping" => Err(Failure::new("the host is shutting down")),
            "maintenance" => Err(Failure::new("the host is in rescue mode")),
            _ => Err(Failure::new("systemd is not running on this host")),
        }
    }

    fn take_slot(&mut self) -> Result<(), Failure> {
        let Some(settings) = &self.settings.maintenance.lock else { return Ok(()) };
        let (group, host) = (settings.group.clone(), self.settings.host()?);
        let lock = RebootLock::new(settings, &group)?;
        if self.record.claim.as_ref().is_some_and(|old| old.group != group || old.host != host) {
            self.give_back()?;
        }
        // A claim from an earlier boot stays as it is, because that boot has yet to prove sound.
        let claim = Claim { group, host: host.clone(), boot_id: self.boot_id.clone() };
        self.record.claim.get_or_insert(claim);
        self.save()?;
        let Answer::Refused(holders) = lock.take(&host)? else { return Ok(()) };
        self.record.claim = None;
        self.save()?;
        let names = Vec::from_iter(holders.iter().map(|holder| holder.host.as_str()));
        let message = match names.contains(&host.as_str()) {
            true => {
                format!("another machine holds a slot of the reboot lock under the name {host}")
            }
            false => format!("the reboot lock is held by {}", printable(&first_few(&names))),
        };
        let help = "`datum fleet lock` lists the holders, and `--release HOST` frees the slot of a \
            dead host";
        Err(Failure::new(message).help(help))
    }

    /// Returns systemd's refusal, if it refused. After an error, the host may still be going down.
    fn ask_systemd(&mut self, causes: &Causes) -> Result<Option<Failure>, Failure> {
        self.record.attempt =
            Some(Attempt { boot_id: self.boot_id.clone(), causes: causes.clone() });
        self.save()?;
        let output = self.systemctl("reboot")?;
        let was_killed = output.status.code().is_none();
        let Err(failure) = output.success() else { return Ok(None) };
        // The shutdown itself can make systemctl fail.
        match self.system_state()?.as_str() {
            "stopping" => Ok(None),
            "running" | "degraded" if !was_killed => {
                self.record.attempt = None;
                self.save().map(|()| Some(failure))
            }
            _ => Err(failure),
        }
    }

    fn system_state(&self) -> Result<String, Failure> {
        Ok(self.systemctl("is-system-running")?.stdout.trim().into())
    }

    fn systemctl(&self, verb: &str) -> Result<Output, Failure> {
        let (mut systemctl, timeout) =
            (command::program("systemctl"), self.settings.action_timeout);
        systemctl.arg(verb).stdout(Stdio::piped());
        command::run_within(&mut systemctl, timeout, "reconciliation.actionTimeout", &|| None)
    }
}
