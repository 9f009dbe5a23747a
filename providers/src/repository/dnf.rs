//! `.repo` files, as in dnf.conf(5).

use std::collections::HashMap;
use std::path::PathBuf;

use datum_manifests::{Repository, RepositoryFiles, Value};

use super::{Definition, Dialect, inexpressible};
use crate::failure::Failure;
use crate::provider::ApplyContext;

const DIRECTORY: &str = "/etc/yum.repos.d";

pub(super) struct Ini;

fn sections(text: &str) -> Vec<(String, HashMap<String, String>)> {
    let (mut all, mut key) = (Vec::<(String, HashMap<String, String>)>::new(), String::new());
    for line in text.lines().filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            all.push((name.into(), HashMap::new()));
        } else if let Some((_, section)) = all.last_mut() {
            if line.starts_with([' ', '\t']) {
                section.entry(key.clone()).and_modify(|value| value.push_str(line));
            } else if let Some((name, value)) = line.split_once('=') {
                key = name.trim().into();
                section.insert(key.clone(), value.trim().into());
            }
        }
    }
    all
}

fn definition((id, section): (String, HashMap<String, String>)) -> Definition {
    let get = |key| section.get(key).map(|value| value.trim());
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
        sections(text).into_iter().map(definition).collect()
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
