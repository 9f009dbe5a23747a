//! From the file and the command line to settings: merged over the defaults, then checked together.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_manifests::{AbsolutePath, Diagnostics, SettingsFile};

use super::Settings;
use super::file::File;

/// What the command line says, which wins over the file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides {
    pub(crate) config: Option<PathBuf>,
    pub(crate) host: Option<String>,
    pub(crate) state: Option<PathBuf>,
}

impl Overrides {
    pub(crate) fn read(&self) -> Result<Settings, Diagnostics> {
        let mut settings = Settings::default();
        if let Some(named) = &self.config {
            settings.config = std::path::absolute(named).unwrap_or_else(|_| named.clone());
        }
        if self.config.is_some() || is_meant_for_us(&settings.config) {
            let file = SettingsFile::open(&settings.config)?;
            let written: File = file.read()?;
            let unsupported =
                [("source.url", &written.source.url), ("source.package", &written.source.package)];
            if let Some((key, _)) = unsupported.iter().find(|(_, value)| value.is_some()) {
                let message = format!("`{key}` is not supported by this version of datum");
                return Err(file.error(key, &message, "use `source.path`").into());
            }
            settings.merge(written);
            settings.check().map_err(|(key, message, help)| file.error(key, &message, help))?;
        }
        settings.host = self.host.clone().or(settings.host);
        settings.state = self.state.clone().or(settings.state);
        Ok(settings)
    }
}

/// The default file may be missing, or be for root's eyes only.
fn is_meant_for_us(path: &Path) -> bool {
    let kind = std::fs::File::open(path).err().map(|error| error.kind());
    !matches!(kind, Some(ErrorKind::NotFound | ErrorKind::PermissionDenied))
}

fn set<T>(setting: &mut T, written: Option<T>) {
    if let Some(value) = written {
        *setting = value;
    }
}

type Fault = (&'static str, String, &'static str);

impl Settings {
    fn merge(
        &mut self,
        File { host, source, trust, reconciliation, secrets, metrics, state }: File,
    ) {
        let path = |written: Option<AbsolutePath>| written.map(|it| it.as_path().to_owned());
        self.host = host.map(|it| it.0.0);
        self.state = path(state);

        self.source_path = path(source.path);
        self.git.url = source.url;
        set(&mut self.git.branch, source.branch);
        self.git.credential = path(source.credential);
        set(&mut self.git.fetch_timeout, source.fetch_timeout.map(|it| it.0));
        set(&mut self.git.max_size, source.max_repository_size.map(|it| it.0.0));
        set(&mut self.max_source_size, source.max_source_size.map(|it| it.0.0));

        set(&mut self.git.require, trust.require);
        set(&mut self.git.signers, path(trust.signers));
        self.git.tag_pattern = trust.tag_pattern;
        set(&mut self.git.require_descendant, trust.require_descendant);
        set(&mut self.strict_paths, trust.strict_paths);

        set(&mut self.mode, reconciliation.mode);
        set(&mut self.interval, reconciliation.interval.map(|it| it.0));
        self.splay = reconciliation.splay.map_or(self.interval, |it| it.0);
        set(&mut self.timeout, reconciliation.timeout.map(|it| it.0));
        set(&mut self.action_timeout, reconciliation.action_timeout.map(|it| it.0));
        set(&mut self.watch, reconciliation.watch);

        set(&mut self.secrets, path(secrets.path));
        set(&mut self.listen, metrics.listen.map(|it| it.0.0));
        self.textfile = path(metrics.textfile);
    }

    fn check(&self) -> Result<(), Fault> {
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
        Ok(())
    }
}
