//! The settings in force, with their defaults.

mod bundled;
mod file;
mod host_name;
mod identity;
mod maintenance;
mod read;
mod shown;

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use datum_manifests::{Account, Digest, Facts, Protection};
use datum_providers::{Failure, ThisHost, check_trusted, deadline};
use nix::unistd::{User, getegid, geteuid};

use self::bundled::Bundled;
pub(crate) use self::bundled::check_bundled;
pub(crate) use self::file::{Detail, HostName, Require};
use self::host_name::HostFrom;
pub(crate) use self::maintenance::{Group, LockSettings, Maintenance, RebootMode};
pub(crate) use self::read::Overrides;
use crate::paths::{names_of, real_path};
use crate::report::Mode;
use crate::state::backups;

const SYSTEM_STATE: &str = "/var/lib/datum";
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) config: PathBuf,
    pub(crate) host: Option<String>,
    host_from: Option<HostFrom>,
    source_path: Option<PathBuf>,
    pub(crate) git: Git,
    /// The bundle that the agent upgrades to its repository's candidate version.
    pub(crate) package: Option<String>,
    pub(crate) bundled: Bundled,
    max_source_size: u64,
    strict_paths: bool,
    allows_commands: bool,
    pub(crate) mode: Mode,
    pub(crate) interval: Duration,
    /// The default is the interval.
    splay: Option<Duration>,
    pub(crate) timeout: Duration,
    pub(crate) action_timeout: Duration,
    pub(crate) watch: bool,
    pub(crate) maintenance: Maintenance,
    secrets: PathBuf,
    /// The default depends on which keys the host has.
    identity: Option<PathBuf>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) textfile: Option<PathBuf>,
    pub(crate) detail: Detail,
    /// The default depends on who runs the program.
    state: Option<PathBuf>,
}

/// The keys of `source` and `trust` that concern a Git source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Git {
    pub(crate) url: Option<String>,
    pub(crate) branch: String,
    pub(crate) credential: Option<PathBuf>,
    pub(crate) fetch_timeout: Duration,
    pub(crate) max_size: u64,
    pub(crate) require: Require,
    pub(crate) signers: PathBuf,
    pub(crate) keyring: Option<PathBuf>,
    pub(crate) tag_pattern: Option<String>,
    pub(crate) require_descendant: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            config: "/etc/datum/agent.yaml".into(),
            host: None,
            host_from: None,
            source_path: None,
            package: None,
            bundled: Bundled::default(),
            git: Git {
                url: None,
                branch: "main".into(),
                credential: None,
                fetch_timeout: 5 * MINUTE,
                max_size: 1 << 30,
                require: Require::SignedCommit,
                signers: "/etc/datum/allowed-signers".into(),
                keyring: None,
                tag_pattern: None,
                require_descendant: true,
            },
            max_source_size: 1 << 30,
            strict_paths: false,
            allows_commands: true,
            mode: Mode::Enforce,
            interval: 30 * MINUTE,
            splay: None,
            timeout: 15 * MINUTE,
            action_timeout: 5 * MINUTE,
            watch: true,
            maintenance: Maintenance::default(),
            secrets: "/etc/datum/secrets".into(),
            identity: None,
            listen: Some((Ipv4Addr::LOCALHOST, 10056).into()),
            textfile: None,
            detail: Detail::Problems,
            state: None,
        }
    }
}

impl Settings {
    pub(crate) fn source_path(&self) -> &Path {
        self.source_path.as_deref().unwrap_or(Path::new("/etc/datum/manifests"))
    }

    /// Returns the source's directory. If the source is one file, that is the directory around it.
    pub(crate) fn source_directory(&self) -> &Path {
        let path = self.source_path();
        path.parent().filter(|_| path.is_file()).unwrap_or(path)
    }

    /// This has a deadline, because every pass calls it, even while the source is on a dead mount.
    fn real_source_directory(&self) -> Option<PathBuf> {
        let (settings, subject) =
            (self.clone(), format!("the source {}", self.source_path().display()));
        datum_providers::mounts::with_deadline(
            self.source_path(),
            &subject,
            deadline::short_wait(),
            move || real_path(settings.source_directory()),
        )
        .ok()
    }

    pub(crate) fn may_use_a_bundle(&self) -> bool {
        self.source_path.is_none() && self.git.url.is_none()
    }

    pub(crate) fn has_remote(&self) -> bool {
        self.git.url.is_some() || self.package.is_some()
    }

    fn splay(&self) -> Duration {
        self.splay.unwrap_or(self.interval)
    }

    /// Returns the name that messages use for the source.
    pub(crate) fn source_name(&self) -> String {
        self.git
            .url
            .clone()
            .or(self.package.clone())
            .unwrap_or_else(|| self.source_path().display().to_string())
    }

    /// Returns this host's offset into each interval. The offset follows from the host's name, so a
    /// fleet's passes are spread out and each host keeps its place.
    pub(crate) fn offset(&self) -> Result<Duration, Failure> {
        let digest = Digest::of(self.host()?.as_bytes()).hex();
        let hash = u64::from_str_radix(&digest[..16], 16).unwrap_or(0);
        Ok(Duration::from_secs(
            hash.checked_rem(self.splay().min(self.interval).as_secs()).unwrap_or(0),
        ))
    }

    pub(crate) fn host(&self) -> Result<String, Failure> {
        match (&self.host, self.host_from) {
            (Some(host), _) => Ok(host.clone()),
            (None, Some(HostFrom::Hostname)) => self.name_from_machine(),
            (None, None) => host_name::machine_name(),
        }
    }

    pub(crate) fn state(&self) -> Result<PathBuf, Failure> {
        if let Some(state) = &self.state {
            return std::path::absolute(state)
                .map_err(|error| Failure::io("find the state directory", error));
        }
        if nix::unistd::geteuid().is_root() {
            return Ok(SYSTEM_STATE.into());
        }
        let xdg =
            std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let base = xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        base.map(|base| base.join("datum")).ok_or_else(|| {
            Failure::new("this user has no home directory to keep state in")
                .help("name a directory with `--state`")
        })
    }

    /// Lists what no manifest may change. Each path is protected under its own name and its real
    /// name.
    fn protection(&self) -> Protection {
        let defaults = Self::default();
        let paths = [
            (Some(self.config.clone()), "configuration"),
            (Some(defaults.config), "configuration"),
            (Some(self.git.signers.clone()), "list of signers"),
            (self.git.keyring.clone(), "keyring"),
            (self.git.credential.clone(), "credential"),
            (self.git.url.as_ref().map(|_| "/etc/gitconfig".into()), "Git settings"),
            (Some(self.secrets.clone()), "secrets"),
            (Some(self.own_identity().into()), "identity"),
            (Some(crate::bundle::DIRECTORY.into()), "bundles"),
            (Some(datum_manifests::Extension::DIRECTORY.into()), "extensions"),
            (self.state().ok(), "state"),
            (Some(SYSTEM_STATE.into()), "state"),
            (std::env::current_exe().ok(), "program"),
            (Some("/usr/bin/datum".into()), "program"),
        ];
        let mut protection = Protection::default();
        self.package.iter().for_each(|name| protection.add_bundle(name));
        let real_source = self.real_source_directory();
        protection.add_source(real_source.clone().unwrap_or_else(|| self.source_path().into()));
        let needed = ["git", "git-core", "openssh-client", "openssh-clients"];
        needed
            .into_iter()
            .filter(|_| self.git.url.is_some())
            .for_each(|name| protection.add_package(name));
        if self.git.url.is_some() && self.git.keyring.is_some() {
            ["gpgv", "gnupg2"].into_iter().for_each(|name| protection.add_package(name));
        }
        for (path, role) in paths.into_iter().filter_map(|(path, role)| Some((path?, role))) {
            // Nothing can be changed on a dead mount, so the names that lie there don't matter.
            let names = datum_providers::mounts::check_answers(&path).map(|()| names_of(&path));
            for name in names.unwrap_or_else(|_| vec![path]) {
                protection.add(name, role);
            }
        }
        // Nothing stops an administrator from running a program or manifests that are in a user's
        // home directory. A manifest may then go on declaring that user as the owner.
        for path in real_source.into_iter().chain(std::env::current_exe()) {
            let foreign = path.ancestors().take_while(|it| check_trusted(it, "path").is_err());
            foreign
                .filter(|it| {
                    !it.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o1000 != 0)
                })
                .for_each(|it| protection.add_foreign(it.into()));
        }
        if !geteuid().is_root() {
            let name =
                User::from_uid(geteuid()).ok().flatten().map(|user| Account::Name(user.name));
            let ids = [geteuid().as_raw(), getegid().as_raw()].map(Account::Id);
            ids.into_iter().chain(name).for_each(|account| protection.add_own_account(account));
        }
        protection
    }

    pub(crate) fn load_options(&self) -> Result<datum_manifests::Options, Failure> {
        let mut options = datum_manifests::Options::new(self.host()?);
        options.host_is_named = self.host.is_some();
        options.host_may_match_pattern = self.takes_name_from_machine();
        options.host_key_identity = self.host_key_identity();
        options.max_source_size = self.max_source_size;
        options.allows_commands = self.allows_commands;
        options.facts = Facts::Real(Arc::new(ThisHost::new(self.action_timeout)));
        options.template_worker = Some(crate::template_worker::command());
        options.protection = self.protection();
        Ok(options)
    }

    pub(crate) fn provider_options(&self) -> Result<datum_providers::Options, Failure> {
        let mut options = self.provider_options_for_questions()?;
        options.protection = self.protection();
        Ok(options)
    }

    /// These options protect nothing, so they are only for asking whether a provider is busy.
    /// Finding the protected paths would slow every repair.
    pub(crate) fn provider_options_for_questions(
        &self,
    ) -> Result<datum_providers::Options, Failure> {
        let mut options = datum_providers::Options::new(self.state()?);
        options.action_timeout = self.action_timeout;
        options.host_is_machine_name = self.host.is_none() && self.host_from.is_none();
        options.strict_paths = self.strict_paths;
        options.secrets.clone_from(&self.secrets);
        options.identity = self.identity().into();
        options.largest_download = self.max_source_size;
        options.largest_kept = backups::BUDGET;
        Ok(options)
    }
}
