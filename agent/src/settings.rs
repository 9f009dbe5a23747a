//! The settings that a pass follows, with their defaults.

use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_manifests::Protection;
use datum_providers::Failure;

use crate::report::Mode;
use crate::state::backups;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) config: PathBuf,
    pub(crate) host: Option<String>,
    pub(crate) source_path: PathBuf,
    pub(crate) max_source_size: u64,
    pub(crate) signers: PathBuf,
    pub(crate) strict_paths: bool,
    pub(crate) mode: Mode,
    pub(crate) timeout: Duration,
    pub(crate) action_timeout: Duration,
    pub(crate) secrets: PathBuf,
    /// Unset, it depends on who runs the program.
    pub(crate) state: Option<PathBuf>,
}

const SYSTEM_STATE: &str = "/var/lib/datum";

impl Default for Settings {
    fn default() -> Self {
        Self {
            config: "/etc/datum/agent.yaml".into(),
            host: None,
            source_path: "/etc/datum/manifests".into(),
            max_source_size: 1 << 30,
            signers: "/etc/datum/allowed-signers".into(),
            strict_paths: false,
            mode: Mode::Enforce,
            timeout: Duration::from_secs(15 * 60),
            action_timeout: Duration::from_secs(5 * 60),
            secrets: "/etc/datum/secrets".into(),
            state: None,
        }
    }
}

impl Settings {
    pub(crate) fn host(&self) -> Result<String, Failure> {
        if let Some(host) = &self.host {
            return Ok(host.clone());
        }
        let name = nix::unistd::gethostname()
            .map_err(|errno| Failure::io("get this machine's name", errno))?;
        Ok(name.to_string_lossy().into_owned())
    }

    pub(crate) fn state(&self) -> Result<PathBuf, Failure> {
        if let Some(state) = &self.state {
            return std::path::absolute(state)
                .map_err(|error| Failure::io("find the state folder", error));
        }
        if nix::unistd::geteuid().is_root() {
            return Ok(SYSTEM_STATE.into());
        }
        let xdg =
            std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let base = xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        base.map(|base| base.join("datum")).ok_or_else(|| {
            Failure::new("this user has no home folder to keep state in")
                .help("name a folder with `--state`")
        })
    }

    /// Each path is protected under its own name and under its real one.
    fn protection(&self) -> Protection {
        let defaults = Self::default();
        let paths = [
            (Some(self.config.clone()), "configuration"),
            (Some(defaults.config), "configuration"),
            (Some(self.signers.clone()), "list of signers"),
            (Some(self.secrets.clone()), "secrets"),
            (self.state().ok(), "state"),
            (Some(SYSTEM_STATE.into()), "state"),
            (std::env::current_exe().ok(), "program"),
            (Some("/usr/bin/datum".into()), "program"),
        ];
        let mut protection = Protection::default();
        for (path, role) in paths.into_iter().filter_map(|(path, role)| Some((path?, role))) {
            protection.add(real_path(&path), role);
            protection.add(path, role);
        }
        protection
    }

    pub(crate) fn loading(&self) -> Result<datum_manifests::Options, Failure> {
        let mut options = datum_manifests::Options::new(self.host()?);
        options.max_source_size = self.max_source_size;
        options.protection = self.protection();
        Ok(options)
    }

    pub(crate) fn providing(&self) -> Result<datum_providers::Options, Failure> {
        let mut options = datum_providers::Options::new(self.state()?);
        options.action_timeout = self.action_timeout;
        options.strict_paths = self.strict_paths;
        options.largest_kept = backups::BUDGET;
        options.protection = self.protection();
        Ok(options)
    }
}

/// With symlinks resolved as far as the path exists.
fn real_path(path: &Path) -> PathBuf {
    let resolved =
        |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into()).components().collect()
}
