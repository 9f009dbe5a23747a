//! The defaults that a bundle carries for `agent.yaml`.

use std::path::Path;

use datum_manifests::{Diagnostics, Digest, SettingsFile};
use datum_providers::check_trusted;

use super::Settings;
use super::file::File;
use crate::bundle::{Installed, Name};

/// What an installed bundle has contributed to the settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bundled {
    /// The digest of the bundle's settings file, which shows when an upgrade has changed that file.
    pub(crate) digest: Option<Digest>,
    /// Whether the bundle set `source.package`, and not the host's own file.
    pub(crate) names_the_package: bool,
    /// Why the bundle's settings are not in force.
    pub(crate) fault: Option<String>,
}

/// Reads a bundle's settings. A bundle may not name the host, or point the host at another source.
fn read(path: &Path, name: &str) -> Result<Settings, Diagnostics> {
    let file = SettingsFile::open(path)?;
    let written: File = file.read()?;
    let hosts_own = [
        ("host", written.host.is_some()),
        ("hostFrom", written.host_from.is_some()),
        ("state", written.state.is_some()),
        ("source.path", written.source.path.is_some()),
        ("source.url", written.source.url.is_some()),
        ("trust.commands", written.trust.commands.is_some()),
    ];
    if let Some((key, _)) = hosts_own.iter().find(|(_, is_set)| *is_set) {
        let help = "set it in each host's own /etc/datum/agent.yaml";
        return Err(file.error(key, &format!("a bundle can't set `{key}`"), help).into());
    }
    let mut settings = Settings::default();
    settings.merge(written);
    if settings.package.as_ref().is_some_and(|package| package != name) {
        let message = format!("the bundle {name} can name only itself in `source.package`");
        let help = "use this bundle's own name; a host's ring depends on the repository that it \
            installs the bundle from";
        return Err(file.error("source.package", &message, help).into());
    }
    if settings.textfile.as_ref().is_some_and(|path| path.extension().is_none_or(|it| it != "prom"))
    {
        let help = "datum overwrites this file without a backup, so choose a file that only a \
            metrics collector reads";
        return Err(file
            .error("metrics.textfile", "a bundle's textfile has to end in `.prom`", help)
            .into());
    }
    settings.check().map_err(|(key, message, help)| file.error(key, &message, help))?;
    Ok(settings)
}

/// Checks a settings file for a new bundle. Returns whether the file makes hosts follow that
/// bundle.
pub(crate) fn check_bundled(path: &Path, name: &Name) -> Result<bool, Diagnostics> {
    read(path, &name.0).map(|settings| settings.package.is_some())
}

impl Settings {
    /// Returns the defaults that the host's own file overrides. The source reports a damaged
    /// bundle, so such a bundle is ignored here.
    pub(super) fn defaults_under(own: &File) -> Self {
        let named = own.source.package.as_ref().map(|name| &*name.0.0);
        let has_another_source = own.source.path.is_some() || own.source.url.is_some();
        let found = (!has_another_source).then(|| Installed::find(named).ok().flatten()).flatten();
        let Some(bundle) = found.filter(|it| it.index.settings.is_some()) else {
            return Self::default();
        };
        let path = bundle.settings_path();
        let trusted = check_trusted(&path, "settings file").map_err(|failure| failure.to_string());
        let read = trusted.and_then(|()| read(&path, &bundle.name).map_err(|it| it.to_string()));
        let (mut settings, fault) = match read {
            Ok(settings) => (settings, None),
            Err(errors) => {
                (Self::default(), Some(format!("the bundle's settings are left out: {errors}")))
            }
        };
        settings.package = bundle.index.followed.then_some(bundle.name);
        let names_the_package = settings.package.is_some() && named.is_none();
        settings.bundled = Bundled { digest: bundle.index.settings, names_the_package, fault };
        settings
    }
}
