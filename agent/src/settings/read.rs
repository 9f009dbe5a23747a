//! Merges the settings file and the command line over the defaults, and then checks the result.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_manifests::{AbsolutePath, Diagnostics, SettingsFile};
use datum_providers::check_trusted;
use nix::fcntl::OFlag;

use super::file::File;
use super::{Require, Settings};

/// The settings from the command line, which override the file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides {
    pub(crate) config: Option<PathBuf>,
    pub(crate) host: Option<String>,
    pub(crate) state: Option<PathBuf>,
}

impl Overrides {
    /// Reads the settings for a command that acts on this host, or predicts what such a command does.
    pub(crate) fn read(&self) -> Result<Settings, Diagnostics> {
        let config = self.config_path();
        let is_read = self.config.is_some() || is_meant_for_us(&config);
        if is_read && let Err(failure) = check_trusted(&config, "settings file") {
            let text = failure.to_string();
            let (message, help) = text.split_once("\nhelp: ").unwrap_or((&text, "check its path"));
            return Err(SettingsFile::open(&config)?.error_unquoted(message, help).into());
        }
        self.read_from_anyone()
    }

    fn config_path(&self) -> PathBuf {
        let absolute =
            |named: &PathBuf| std::path::absolute(named).unwrap_or_else(|_| named.clone());
        self.config.as_ref().map_or(Settings::default().config, absolute)
    }

    /// Reads the settings for a command that only looks at manifests. Such a command often runs in
    /// a checkout that belongs to another user.
    pub(crate) fn read_from_anyone(&self) -> Result<Settings, Diagnostics> {
        let config = self.config_path();
        let is_read = self.config.is_some() || is_meant_for_us(&config);
        let file = is_read.then(|| SettingsFile::open(&config)).transpose()?;
        let written: File = file.as_ref().map(SettingsFile::read).transpose()?.unwrap_or_default();
        let mut settings = Settings { config, ..Settings::defaults_under(&written) };
        settings.merge(written);
        if let Some(file) = file {
            if settings.git.url.as_deref().is_some_and(holds_a_password) {
                // The error doesn't quote the line, because the line holds the password.
                let help = "put the token in a file with mode 0600, and set `source.credential` to \
                    that file's path";
                return Err(file
                    .error_unquoted("`source.url` holds a password or a token", help)
                    .into());
            }
            settings.check().map_err(|(key, message, help)| file.error(key, &message, help))?;
        }
        Ok(self.over(settings))
    }

    pub(crate) fn over(&self, settings: Settings) -> Settings {
        Settings {
            host: self.host.clone().or(settings.host),
            state: self.state.clone().or(settings.state),
            ..settings
        }
    }
}

/// The default file is optional, and may be readable only by root.
fn is_meant_for_us(path: &Path) -> bool {
    // A plain open would wait for ever on a named pipe.
    let opened = OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path);
    let kind = opened.err().map(|error| error.kind());
    !matches!(kind, Some(ErrorKind::NotFound | ErrorKind::PermissionDenied))
}

/// Over HTTP even a bare user name is often the token.
fn holds_a_password(url: &str) -> bool {
    let Some((scheme, rest)) = url.split_once("://") else { return false };
    let user = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
    user.is_some_and(|(user, _)| {
        user.contains(':') || scheme.to_ascii_lowercase().starts_with("http")
    })
}

fn set<T>(setting: &mut T, written: Option<T>) {
    if let Some(value) = written {
        *setting = value;
    }
}

pub(super) type Fault = (&'static str, String, &'static str);

impl Settings {
    pub(super) fn merge(
        &mut self,
        File {
            host,
            host_from,
            source,
            trust,
            reconciliation,
            maintenance,
            secrets,
            metrics,
            state,
        }: File,
    ) {
        let path = |written: Option<AbsolutePath>| written.map(|it| it.as_path().to_owned());
        self.host = host.map(|it| it.0.0);
        self.host_from = host_from;
        self.state = path(state);

        self.source_path = path(source.path);
        self.git.url = source.url;
        self.package = source.package.map(|it| it.0.0).or(self.package.take());
        set(&mut self.git.branch, source.branch);
        self.git.credential = path(source.credential);
        set(&mut self.git.fetch_timeout, source.fetch_timeout.map(|it| it.0));
        set(&mut self.git.max_size, source.max_repository_size.map(|it| it.0.0));
        set(&mut self.max_source_size, source.max_source_size.map(|it| it.0.0));

        set(&mut self.git.require, trust.require);
        set(&mut self.git.signers, path(trust.signers));
        self.git.keyring = path(trust.keyring);
        self.git.tag_pattern = trust.tag_pattern;
        set(&mut self.git.require_descendant, trust.require_descendant);
        set(&mut self.strict_paths, trust.strict_paths);
        set(&mut self.allows_commands, trust.commands);

        set(&mut self.mode, reconciliation.mode);
        set(&mut self.interval, reconciliation.interval.map(|it| it.0));
        self.splay = reconciliation.splay.map(|it| it.0).or(self.splay);
        set(&mut self.timeout, reconciliation.timeout.map(|it| it.0));
        set(&mut self.action_timeout, reconciliation.action_timeout.map(|it| it.0));
        set(&mut self.watch, reconciliation.watch);
        self.maintenance.merge(maintenance);

        set(&mut self.secrets, path(secrets.path));
        self.identity = path(secrets.identity).or(self.identity.take());
        set(&mut self.listen, metrics.listen.map(|it| it.0.0));
        set(&mut self.detail, metrics.detail);
        self.textfile = path(metrics.textfile).or(self.textfile.take());
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        self.maintenance.check()?;
        let periods = [
            ("reconciliation.interval", self.interval),
            ("reconciliation.timeout", self.timeout),
            ("reconciliation.actionTimeout", self.action_timeout),
            ("source.fetchTimeout", self.git.fetch_timeout),
        ];
        if let Some((key, _)) = periods.iter().find(|(_, period)| *period < Duration::from_secs(1))
        {
            return Err((key, format!("`{key}` is under a second"), "write `1s` or more"));
        }
        let (git, fault) = (&self.git, |key, message: &str, help| Err((key, message.into(), help)));
        if self.host.is_some() && self.host_from.is_some() {
            return fault("hostFrom", "there is both a `host` and a `hostFrom`", "keep one");
        }
        if self.package.is_some() && !self.may_use_a_bundle() {
            return fault(
                "source.package",
                "`source.package` can't be combined with `source.path` or `source.url`",
                "keep one",
            );
        }
        let Some(url) = &git.url else { return Ok(()) };
        let is_odd = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
        if self.source_path.is_some() {
            fault("source.url", "there is both a `source.path` and a `source.url`", "keep one")
        } else if url.starts_with('-')
            || url.contains(char::is_control)
            || !(url.starts_with('/') || url.contains(':'))
        {
            fault(
                "source.url",
                "this is not the URL of a repository",
                "write `https://...`, `ssh://...`, `user@host:path` or an absolute path",
            )
        } else if git.branch.is_empty() || git.branch.contains(is_odd) || git.branch.contains("..")
        {
            fault(
                "source.branch",
                "this is not the name of a branch",
                "write it as `git branch` does",
            )
        } else if git.credential.is_some()
            && ["http://", "git://"].iter().any(|it| url.starts_with(it))
        {
            fault(
                "source.credential",
                "this URL would send the credential unencrypted",
                "use https or ssh",
            )
        } else if git.tag_pattern.is_some() && git.require != Require::SignedTag {
            fault(
                "trust.tagPattern",
                "`trust.tagPattern` has no effect in this mode",
                "set `trust.require: signed-tag`, or remove it",
            )
        } else {
            Ok(())
        }
    }
}
