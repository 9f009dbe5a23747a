//! The symlinks that enable a unit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use datum_manifests::{Manifest, Target};

use super::systemctl::Unit;
use crate::failure::Failure;
use crate::mounts;

/// The observed field that says whether any link is missing.
pub(super) const FIELD: &str = "links";

const DIRECTORY: &str = "/etc/systemd/system";
/// A package may ship a link itself.
const VENDOR_DIRECTORIES: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];
/// The keys of `[Install]` that name other units, each with the ending of its links' directory.
const DEPENDENCIES: [(&str, &str); 3] =
    [("WantedBy", "wants"), ("RequiredBy", "requires"), ("UpheldBy", "upholds")];

/// The directories whose links enable units, such as `multi-user.target.wants`. Finding them means
/// listing every unit file, so one list serves a whole batch.
pub(super) struct LinkDirectories(Vec<PathBuf>);

impl LinkDirectories {
    pub(super) fn read() -> Self {
        let entries = std::fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
        Self(entries.map(|entry| entry.path()).filter(|path| holds_links(path)).collect())
    }

    /// Returns every path at which a link would enable the unit.
    pub(super) fn possible(&self, unit: &str) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(move |directory| directory.join(unit))
    }

    pub(super) fn existing(&self, unit: &str) -> impl Iterator<Item = PathBuf> {
        self.possible(unit).filter(|link| link.is_symlink())
    }
}

pub(super) fn holds_links(path: &Path) -> bool {
    path.extension().is_some_and(|ending| DEPENDENCIES.iter().any(|it| ending == it.1))
}

/// `systemctl disable` leaves the links of a removed unit if its init script is still there.
pub(super) fn remove(unit: &str) -> Result<(), Failure> {
    LinkDirectories::read().existing(unit).try_for_each(|link| {
        std::fs::remove_file(&link)
            .map_err(|it| Failure::io(format!("remove {}", link.display()), it))
    })
}

/// How an enabled unit's links differ from its `[Install]` section. systemd calls a unit enabled
/// as long as it has any link.
#[derive(Debug, Default)]
pub(super) struct Mismatch {
    pub(super) missing: BTreeSet<String>,
    pub(super) extra: Vec<PathBuf>,
}

impl Mismatch {
    /// A link that the manifest declares, present or absent, is left to its own resource.
    pub(super) fn of(
        unit: &str,
        files: &[String],
        directories: &LinkDirectories,
        manifest: &Manifest,
    ) -> Self {
        let texts: Result<Vec<_>, _> = files.iter().map(mounts::read_text).collect();
        let Ok(links) = texts.map(|texts| wanted_links(unit, &texts)) else {
            return Self::default();
        };
        let knows_all = links.iter().all(Option::is_some);
        let wanted = BTreeSet::from_iter(links.into_iter().flatten());
        let is_declared =
            |link: &Path| manifest.find(&Target::Path(link.display().to_string())).is_some();
        let in_etc = |link: &String| Path::new(DIRECTORY).join(link);
        let exists = |link: &String| {
            let mut directories = [DIRECTORY].iter().chain(&VENDOR_DIRECTORIES);
            let is_alias = !link.contains('/');
            directories.any(|it| match Path::new(it).join(link).read_link() {
                Ok(to) if is_alias => to.file_name() == Some(unit.as_ref()),
                Ok(_) => true,
                Err(error) => error.kind() == std::io::ErrorKind::InvalidInput,
            })
        };
        let extra = directories
            .existing(unit)
            .filter(|link| knows_all && !wanted.iter().any(|it| in_etc(it) == *link));
        Self {
            extra: extra.filter(|link| !is_declared(link)).collect(),
            missing: wanted
                .into_iter()
                .filter(|it| !exists(it) && !is_declared(&in_etc(it)))
                .collect(),
        }
    }
}

/// Returns the files that `systemctl enable` reads: the unit's file first, and then its drop-ins.
/// It doesn't read the drop-ins that several units share, such as those in `service.d`.
pub(super) fn files_of(unit: &Unit) -> Vec<String> {
    let own = [unit.id(), Target::unit_definition(unit.id()).name()].map(|it| format!("{it}.d"));
    let is_own = |path: &String| {
        Path::new(path).parent().is_some_and(|it| own.iter().any(|name| it.ends_with(name)))
    };
    let drop_ins = unit.names("DropInPaths").filter(is_own);
    [unit.get("FragmentPath").into()].into_iter().chain(drop_ins).collect()
}

/// Like [`files_of`], without asking systemd. An alias has no files of its own.
pub(super) fn files_on_disk(unit: &str) -> Vec<String> {
    let directories = || [DIRECTORY].into_iter().chain(VENDOR_DIRECTORIES).map(Path::new);
    let file = directories().find_map(|it| it.join(unit).canonicalize().ok());
    let Some(file) = file.filter(|it| it.ends_with(unit)) else { return Vec::new() };
    // Of drop-ins with one name, the one in /etc counts.
    let entries = directories().rev().filter_map(|it| it.join(format!("{unit}.d")).read_dir().ok());
    let drop_ins =
        BTreeMap::from_iter(entries.flatten().flatten().map(|it| (it.file_name(), it.path())));
    let drop_ins = drop_ins.into_values().filter(|it| it.extension() == Some("conf".as_ref()));
    [file].into_iter().chain(drop_ins).map(|path| path.display().to_string()).collect()
}

/// Whether `systemctl enable` is sure to make a link for a unit that has only this file.
pub(super) fn asks_for_a_link(unit: &str, file: String) -> bool {
    wanted_links(unit, &[file]).iter().any(Option::is_some)
}

/// Returns the links that `systemctl enable` makes, relative to its directory. A link is `None`
/// where only systemd can tell: for a specifier, a quoted name or a template.
fn wanted_links(unit: &str, files: &[String]) -> Vec<Option<String>> {
    if unit.contains("@.") || files.is_empty() {
        return vec![None];
    }
    let mut settings: Vec<(String, String)> = Vec::new();
    for text in files {
        let code = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
        let joined = Vec::from_iter(code).join("\n").replace("\\\n", " ");
        let mut is_in_install = false;
        for line in joined.lines() {
            if line.starts_with('[') {
                is_in_install = line == "[Install]";
            } else if let Some((key, names)) = line.split_once('=').filter(|_| is_in_install) {
                // An empty value clears the list.
                settings.retain(|it| !names.is_empty() || it.0 != key.trim());
                settings.extend(names.split_whitespace().map(|it| (key.trim().into(), it.into())));
            }
        }
    }
    let is_plain = |name: &str| {
        name.contains('.') && !name.contains(['%', '"', '\'', '/']) && !name.contains("@.")
    };
    let link = |(key, name): &(String, String)| match DEPENDENCIES.iter().find(|it| it.0 == key) {
        // A systemd older than version 254 ignores `UpheldBy`, and would never make its link.
        Some(("UpheldBy", _)) => Some(None),
        Some((_, ending)) => Some(is_plain(name).then(|| format!("{name}.{ending}/{unit}"))),
        None if key == "Alias" && name != unit && !unit.contains('@') => {
            Some(is_plain(name).then(|| name.clone()))
        }
        None => None,
    };
    settings.iter().filter_map(link).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_install_section_is_read_as_systemd_reads_it() {
        let links = |files: &[&str]| {
            let files = Vec::from_iter(files.iter().map(|it| it.to_string()));
            let all =
                wanted_links("a.service", &files).into_iter().map(|it| it.unwrap_or("?".into()));
            Vec::from_iter(BTreeSet::from_iter(all)).join(" ")
        };
        let unit = "[Unit]\nWantedBy=no.target\n[Install]\r\n#WantedBy=no.target\nWantedBy = x.target \\\n y.target\nAlias=b.service\nAlso=c.socket";
        assert_eq!(links(&[unit]), "b.service x.target.wants/a.service y.target.wants/a.service");
        assert_eq!(
            links(&[unit, "[Install]\nWantedBy=\nRequiredBy=z.target"]),
            "b.service z.target.requires/a.service"
        );
        assert_eq!(
            links(&["[Install]\nWantedBy=%i.target b@1.service"]),
            "? b@1.service.wants/a.service"
        );
    }
}
