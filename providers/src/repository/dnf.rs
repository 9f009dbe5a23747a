//! `.repo` files, as in dnf.conf(5).

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use datum_manifests::{Content, Repository, RepositoryFiles, Value};

use super::overrides::{self, OF_CONFIG_MANAGER};
use super::{Definition, Dialect, inexpressible};
use crate::failure::Failure;
use crate::fs::OwnFile;
use crate::package::dnf::program::is_dnf5;
use crate::provider::ApplyContext;

const DIRECTORY: &str = "/etc/yum.repos.d";

pub(super) struct Ini;

pub(super) type Section = HashMap<String, String>;

pub(super) fn heading(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.split_once(']')?.0)
}

/// dnf 5 has a second name for `gpgcheck`.
pub(super) fn setting_name(written: &str) -> String {
    if written.trim() == "pkg_gpgcheck" && is_dnf5() { "gpgcheck" } else { written.trim() }.into()
}

pub(super) fn sections(text: &str) -> Vec<(String, Section)> {
    let (mut all, mut key) = (Vec::<(String, Section)>::new(), String::new());
    for line in text.lines().filter(|line| !line.starts_with(['#', ';'])) {
        if let Some(name) = heading(line) {
            all.push((name.into(), HashMap::new()));
        } else if let Some((_, section)) = all.last_mut() {
            if line.starts_with([' ', '\t']) {
                section.entry(key.clone()).and_modify(|value| value.push_str(line));
            } else if let Some((name, value)) = line.split_once('=') {
                key = setting_name(name);
                section.insert(key.clone(), value.trim().into());
            }
        }
    }
    all
}

fn definition((id, section): (String, Section)) -> Definition {
    let get = |key| section.get(key).map(|value| value.trim()).filter(|value| !value.is_empty());
    let is_off = |key| {
        get(key).is_some_and(|it| ["0", "no", "false", "off"].contains(&&*it.to_ascii_lowercase()))
    };
    // Without `gpgcheck` it is as dnf.conf has it, which is on wherever a key is of any use.
    let is_unsigned = is_off("gpgcheck") || get("gpgcheck").or(get("gpgkey")).is_none();
    let mut fields =
        vec![("enabled", Value::Flag(!is_off("enabled"))), ("unsigned", Value::Flag(is_unsigned))];
    let url = get("metalink").or(get("mirrorlist")).map(|it| format!("the mirrors at {it}"));
    fields.extend(url.or(get("baseurl").map(String::from)).map(|it| ("url", Value::Text(it))));
    fields.push(("priority", Value::text(get("priority").unwrap_or("99"))));
    let key_file = get("gpgkey").and_then(|url| url.strip_prefix("file://")).map(Into::into);
    Definition { id: Some(id), fields, key_file }
}

/// Says whether one more setting would undo a declared field of the repository `own`.
fn contradicts(own: &Section, name: &str, value: &str) -> bool {
    let meaning = |section| {
        let Definition { fields, key_file, .. } = definition((String::new(), section));
        (fields, key_file)
    };
    let mut changed = own.clone();
    changed.insert(name.into(), value.into());
    let is_declared = own.contains_key(name) || ["metalink", "mirrorlist"].contains(&name);
    is_declared && meaning(changed) != meaning(own.clone())
}

impl Dialect for Ini {
    fn name(&self) -> &'static str {
        "dnf-repos"
    }

    fn files(&self, id: &str) -> RepositoryFiles {
        RepositoryFiles::of_dnf(id)
    }

    fn write(&self, id: &str, desired: &Repository, key: Option<&str>) -> Result<String, Failure> {
        if desired.suite.is_some() {
            return Err(inexpressible("suite", "dnf"));
        }
        if desired.components.is_some() {
            return Err(inexpressible("components", "dnf"));
        }
        let url = desired.url.as_deref().unwrap_or_default();
        let enabled = u8::from(desired.is_enabled());
        // By default one repository that can't be reached fails every dnf command.
        let mut text =
            format!("[{id}]\nname={id}\nbaseurl={url}\nenabled={enabled}\nskip_if_unavailable=1\n");
        text +=
            &key.map_or("gpgcheck=0\n".into(), |key| format!("gpgcheck=1\ngpgkey=file://{key}\n"));
        text.extend(desired.priority.map(|priority| format!("priority={priority}\n")));
        Ok(text)
    }

    fn read(&self, text: &str) -> Vec<Definition> {
        let in_effect = |(id, mut section): (String, Section)| {
            section.extend(overrides::of(&id).into_iter().flat_map(|it| it.settings));
            definition((id, section))
        };
        sections(text).into_iter().map(in_effect).collect()
    }

    fn namesake(&self, id: &str) -> Option<PathBuf> {
        let own = self.files(id).definition;
        let files =
            std::fs::read_dir(DIRECTORY).into_iter().flatten().flatten().map(|it| it.path());
        let defines_it = |path: &PathBuf| {
            let text = crate::mounts::read_text(path).unwrap_or_default();
            sections(&text).iter().any(|(name, _)| name == id)
        };
        let mut others =
            files.filter(|it| *it != *own && it.extension().is_some_and(|it| it == "repo"));
        others.find(defines_it)
    }

    fn ids(&self) -> Vec<String> {
        super::stems(DIRECTORY, &["repo"])
    }

    /// With one name twice, dnf 4 takes whichever it reads first, and dnf 5 stops.
    fn check(&self, id: &str, _: &str) -> Result<(), Failure> {
        self.namesake(id).map_or(Ok(()), |other| {
            Err(Failure::new(format!("{} already defines the repository {id}", other.display()))
                .help("choose another `id`, or manage that file as a File"))
        })
    }

    /// What `dnf config-manager` set for this repository alone is drift. Any other override is the
    /// administrator's policy, which may cover other repositories too.
    fn undo_overrides(&self, id: &str, text: &str) -> Result<Option<OwnFile>, Failure> {
        let own = sections(text).pop().unwrap_or_default().1;
        let (mut drifted, mut last) = (Vec::new(), BTreeMap::new());
        for it in overrides::of(id) {
            let is_drift = it.file == Path::new(OF_CONFIG_MANAGER) && it.pattern == id;
            for (name, value) in it.settings {
                match contradicts(&own, &name, &value) {
                    true if is_drift => drifted.push(name),
                    contradicts => _ = last.insert(name, contradicts.then(|| it.file.clone())),
                }
            }
        }
        if let Some((name, file)) = last.into_iter().find_map(|(name, file)| Some((name, file?))) {
            return Err(Failure::new(format!("{} overrides `{name}` of {id}", file.display()))
                .help("remove that setting from the file, or declare the same value"));
        }
        if drifted.is_empty() {
            return Ok(None);
        }
        let old = crate::mounts::read_text(Path::new(OF_CONFIG_MANAGER))
            .map_err(|error| Failure::io(format!("read {OF_CONFIG_MANAGER}"), error))?;
        let new = overrides::without(&old, id, &drifted);
        Ok(Some(OwnFile::holding(OF_CONFIG_MANAGER, Content::bytes(new.into()))))
    }

    /// dnf keeps its cache by URL, and checks each package against its key as it installs.
    fn forget(&self, _: &str, _: &dyn ApplyContext) -> Result<(), Failure> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_output_is_survived() {
        let sample = "[a]\nbaseurl = x\n y\ngpgkey=file:///k\n[b]\n";
        crate::fuzz::survives(sample, |text| drop(Ini.read(text)));
    }
}
