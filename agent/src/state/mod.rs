//! The state directory: the lock, owed restarts, the latest report, and kept content.

pub(crate) mod backups;
mod clock;
mod history;
mod holder;
pub(crate) mod ledger;
mod lock;
mod pause;
mod report;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use datum_providers::Failure;
use datum_providers::record::{self, Found};
use serde::de::DeserializeOwned;

pub(crate) use self::clock::{boot_id, uptime};
use self::holder::Holder;
pub(crate) use self::holder::{AgentNotice, Liveness};
use self::ledger::Ledger;
pub(crate) use self::lock::Lock;
pub(crate) use self::report::SavedReport;
use crate::error::Error;
use crate::paths::create_private;

/// This file exists from a pass's first change until its report is saved.
const UNFINISHED: &str = "unfinished";
const PASS_LOCK: &str = "lock";
const AGENT_LOCK: &str = "agent.lock";
const LEDGER: &str = "owed.json";

/// The state directory, open for reading. Only [`StateDirectory::lock`] leads to writing.
#[derive(Clone, Debug)]
pub(crate) struct StateDirectory {
    path: PathBuf,
}

impl StateDirectory {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub(crate) fn ledger(&self, warnings: &mut Vec<String>) -> Result<Ledger, Failure> {
        Ok(self.read(LEDGER, false, warnings)?.unwrap_or_default())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a pass has made changes that are in no report.
    pub(crate) fn has_unfinished_pass(&self) -> bool {
        self.path.join(UNFINISHED).exists()
    }

    /// Takes the lock that covers a pass. `keep_waiting` is told who holds it.
    pub(crate) fn lock(&self, keep_waiting: impl FnMut(&str) -> bool) -> Result<Locked, Error> {
        self.create()?;
        Ok(Locked {
            directory: self.clone(),
            has_begun_changes: AtomicBool::new(false),
            _lock: Lock::take(&self.path.join(PASS_LOCK), keep_waiting)?,
        })
    }

    /// Takes the lock that allows one fetch at a time. It is separate from the lock of a pass.
    pub(crate) fn lock_clone(&self, keep_waiting: impl FnMut(&str) -> bool) -> Result<Lock, Error> {
        self.create()?;
        Lock::take(&self.path.join("git.lock"), keep_waiting)
    }

    /// Describes the process that holds the lock of a pass, and says how long it has held it.
    pub(crate) fn running_pass(&self) -> Option<(String, Duration)> {
        let holder = Holder::read(&self.path.join(PASS_LOCK))?;
        holder.liveness().holds_the_lock().then_some((holder.to_string(), holder.held_for()?))
    }

    pub(crate) fn agent_lock_path(&self) -> PathBuf {
        self.path.join(AGENT_LOCK)
    }

    /// Returns nothing if no agent has ever used this directory.
    pub(crate) fn agent(&self) -> Option<(Liveness, AgentNotice)> {
        lock::inspect(&self.agent_lock_path())
    }

    /// Only one agent may run, because two would each take the other's repairs for drift.
    pub(crate) fn lock_for_agent(&self) -> Result<Lock, Error> {
        self.create()?;
        // `datum status` may be testing the lock at this very moment.
        let give_up = Instant::now() + Duration::from_millis(200);
        Lock::take(&self.agent_lock_path(), |_| Instant::now() < give_up).map_err(|error| {
            match error {
                Error::Locked(holder) => {
                    Failure::new(format!("an agent is already running: {holder}")).into()
                }
                other => other,
            }
        })
    }

    /// Whoever can write here can have datum restore any file, as root. The directory is refused
    /// and not tightened, because its content may have been planted already.
    fn create(&self) -> Result<(), Failure> {
        let check = || datum_providers::check_trusted(&self.path, "state directory");
        // The first check keeps another user's symlink from choosing where the directory is made.
        // The second catches a user who made it in between.
        check()?;
        create_private(&self.path)
            .map_err(|failure| failure.help("or name another directory with `--state`"))?;
        check()?;
        let failed = |error| Failure::io_at("look at", &self.path, error);
        let own_uid = nix::unistd::geteuid().as_raw();
        if self.path.metadata().map_err(failed)?.uid() != own_uid {
            let path = self.path.display();
            return Err(Failure::new(format!(
                "the state directory {path} belongs to another user"
            ))
            .help("use `--state` with a directory that this user owns"));
        }
        // An entry that was planted while the directory was open outlasts a `chmod`.
        for entry in fs::read_dir(&self.path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            // An entry may vanish at any moment, while another process replaces a record.
            let owner = entry.metadata().map_or(own_uid, |metadata| metadata.uid());
            if owner != own_uid && owner != 0 {
                let path = entry.path();
                return Err(Failure::new(format!("{} belongs to uid {owner}", path.display()))
                    .help(
                        "remove this entry, because datum trusts everything in its state directory",
                    ));
            }
        }
        Ok(())
    }

    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        name: &str,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<T>, Failure> {
        let path = self.path.join(name);
        let why = match record::read(&path)? {
            Found::Record(record) => return Ok(Some(record)),
            Found::Nothing => return Ok(None),
            Found::Corrupt(why) => why,
        };
        let mut warning = format!("{} is corrupt ({why})", path.display());
        if set_aside {
            warning += &format!("; it was set aside as {}", record::set_aside(&path)?.display());
        }
        if name == LEDGER {
            warning += "; any restart that was owed has to be made by hand";
        }
        warnings.push(warning);
        Ok(None)
    }
}

/// The state directory while this process holds its lock.
pub(crate) struct Locked {
    has_begun_changes: AtomicBool,
    directory: StateDirectory,
    _lock: Lock,
}

impl Locked {
    pub(crate) fn path(&self) -> &Path {
        &self.directory.path
    }

    pub(crate) fn directory(&self) -> &StateDirectory {
        &self.directory
    }

    pub(crate) fn ledger(&self, warnings: &mut Vec<String>) -> Result<Ledger, Failure> {
        Ok(self.directory.read(LEDGER, true, warnings)?.unwrap_or_default())
    }

    /// Whether an earlier holder of the lock has made changes that are in no report.
    pub(crate) fn follows_an_unfinished_pass(&self) -> bool {
        !self.has_begun_changes.load(Ordering::Relaxed) && self.directory.has_unfinished_pass()
    }

    pub(crate) fn note_changes_begun(&self) {
        self.has_begun_changes.store(true, Ordering::Relaxed);
        // The file only informs `status`, so a failure to write it must not stop the pass.
        let _ = fs::File::create_new(self.path().join(UNFINISHED));
    }

    pub(crate) fn rollback_copies(&self) -> PathBuf {
        self.path().join("rollback")
    }

    /// Removes the rollback copies that the ledger on disk no longer needs, because they may be
    /// sensitive.
    pub(crate) fn drop_unneeded_copies(&self, saved: &Ledger) -> Result<(), Failure> {
        let needed = saved.copies();
        let copies = fs::read_dir(self.rollback_copies()).into_iter().flatten().flatten();
        copies.filter(|copy| !needed.contains(&*copy.file_name().to_string_lossy())).try_for_each(
            |copy| {
                fs::remove_file(copy.path()).map_err(|it| Failure::io_at("remove", copy.path(), it))
            },
        )
    }

    /// Removes the records that a kill left half written. The pause record is written without this
    /// lock, so it is left alone.
    pub(crate) fn drop_half_written(&self) {
        let directories = ["", "history", "backups"].map(|name| self.path().join(name));
        let entries = directories
            .iter()
            .filter_map(|directory| fs::read_dir(directory).ok())
            .flatten()
            .flatten();
        for path in entries.map(|entry| entry.path()) {
            if path.extension().is_some_and(|it| it == "new") && !path.ends_with("pause.new") {
                // A leftover file does no harm, so an error is ignored.
                let _ = fs::remove_file(path);
            }
        }
    }

    pub(crate) fn save_ledger(&self, ledger: &Ledger) -> Result<(), Failure> {
        record::write(&self.path().join(LEDGER), ledger)
    }
}
