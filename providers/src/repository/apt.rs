//! deb822 sources, as in sources.list(5).

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_manifests::{Repository, RepositoryFiles, Value};

use super::{Definition, Dialect, inexpressible};
use crate::command;
use crate::failure::{Failure, listed};
use crate::package::apt;
use crate::package::apt::sources::{SOURCES, index_files, index_targets};
use crate::provider::ApplyContext;

pub(super) struct Deb822 {
    pub(super) timeout: Duration,
}

fn stanzas(text: &str) -> Vec<HashMap<String, String>> {
    let (mut all, mut key) = (vec![HashMap::<String, String>::new()], String::new());
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let Some(stanza) = all.last_mut().filter(|_| !line.trim().is_empty()) else {
            all.push(HashMap::new());
            continue;
        };
        if line.starts_with([' ', '\t']) {
            stanza.entry(key.clone()).and_modify(|value| value.push_str(line));
        } else if let Some((name, value)) = line.split_once(':') {
            key = name.to_ascii_lowercase();
            stanza.insert(key.clone(), value.into());
        }
    }
    all.retain(|stanza| stanza.contains_key("uris"));
    all
}

/// `deb [signed-by=KEY] URL SUITE COMPONENTS`, as the stanza that means the same.
fn one_line(line: &str) -> Option<HashMap<String, String>> {
    let rest =
        line.split('#').next()?.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
    let (options, rest) =
        rest.strip_prefix('[').map_or(Some(("", rest)), |it| it.split_once(']'))?;
    let mut words = rest.split_whitespace();
    let (url, suite, components) = (words.next()?, words.next()?, Vec::from_iter(words).join(" "));
    let options = options.split_whitespace().filter_map(|option| option.split_once('='));
    let pairs = options.chain([
        ("types", "deb"),
        ("uris", url),
        ("suites", suite),
        ("components", &components),
    ]);
    Some(pairs.map(|(key, value)| (key.into(), value.into())).collect())
}

fn definition(stanza: &HashMap<String, String>) -> Definition {
    let words =
        |key| Vec::from_iter(stanza.get(key).into_iter().flat_map(|it| it.split_whitespace()));
    let flag = |key| {
        let word = words(key).join(" ").to_ascii_lowercase();
        match &*word {
            "yes" | "true" | "with" | "on" | "enable" | "1" => Some(true),
            "no" | "false" | "without" | "off" | "disable" | "0" => Some(false),
            _ => None,
        }
    };
    let waivers = ["trusted", "allow-insecure", "allow-weak", "allow-downgrade-to-insecure"];
    let is_enabled = flag("enabled") != Some(false) && words("types").contains(&"deb");
    let mut fields = vec![
        ("url", Value::Text(words("uris").join(" "))),
        ("suite", Value::Text(words("suites").join(" "))),
        ("components", Value::Set(words("components").into_iter().map(String::from).collect())),
        ("enabled", Value::Flag(is_enabled)),
        ("unsigned", Value::Flag(waivers.into_iter().any(|key| flag(key) == Some(true)))),
    ];
    fields.retain(|(_, value)| !matches!(value, Value::Set(set) if set.is_empty()));
    let key_file = match words("signed-by")[..] {
        [path] if path.starts_with('/') => Some(path.into()),
        _ => None,
    };
    Definition { id: None, fields, key_file }
}

impl Dialect for Deb822 {
    fn name(&self) -> &'static str {
        "apt-sources"
    }

    fn files(&self, id: &str) -> RepositoryFiles {
        RepositoryFiles::of_apt(id)
    }

    fn write(&self, _: &str, desired: &Repository, key: Option<&str>) -> Result<String, Failure> {
        if desired.priority.is_some() {
            return Err(inexpressible("priority", "apt"));
        }
        let url = desired.url.as_deref().unwrap_or_default();
        let components = desired.components.as_deref().unwrap_or_default();
        let refuse = |message: &str, help: &str| Err(Failure::new(message).help(help));
        let suite = match desired.suite.as_deref().or(url.ends_with('/').then_some("./")) {
            None => {
                let help =
                    "add `suite` and `components`; for a flat repository, end the `url` with `/`";
                return refuse("apt needs a `suite`", help);
            }
            Some(flat) if flat.ends_with('/') && desired.components.is_some() => {
                return refuse(
                    "a flat repository has no `components`",
                    "remove them, or add a `suite`",
                );
            }
            Some(suite) if !suite.ends_with('/') && components.is_empty() => {
                return refuse("apt needs `components` with a `suite`", "most have `[main]`");
            }
            Some(suite) => suite,
        };
        let mut text = format!("Types: deb\nURIs: {url}\nSuites: {suite}\n");
        if !components.is_empty() {
            text += &format!("Components: {}\n", components.join(" "));
        }
        text += &key.map_or("Trusted: yes\n".into(), |key| format!("Signed-By: {key}\n"));
        Ok(text + if desired.is_enabled() { "" } else { "Enabled: no\n" })
    }

    fn read(&self, text: &str) -> Vec<Definition> {
        stanzas(text)
            .into_iter()
            .chain(text.lines().filter_map(one_line))
            .map(|it| definition(&it))
            .collect()
    }

    fn namesake(&self, id: &str) -> Option<PathBuf> {
        let files = self.files(id);
        files
            .legacy
            .map(PathBuf::from)
            .filter(|it| it.exists() && Path::new(&files.definition).exists())
    }

    fn ids(&self) -> Vec<String> {
        super::stems(SOURCES, &["sources", "list"])
    }

    /// apt reads a private directory with all the other sources and this one.
    fn check(&self, id: &str, text: &str) -> Result<(), Failure> {
        let name = format!("{id}.sources");
        let failed = |error| Failure::io("try the source out in a temporary directory", error);
        let trial = tempfile::tempdir().map_err(failed)?;
        for other in std::fs::read_dir(SOURCES).into_iter().flatten().flatten() {
            let is_replaced = !Path::new(SOURCES).join(&name).exists()
                && other.file_name() == *format!("{id}.list");
            if other.file_name() != *name && !is_replaced {
                std::os::unix::fs::symlink(other.path(), trial.path().join(other.file_name()))
                    .map_err(failed)?;
            }
        }
        let reads = || index_targets(trial.path(), self.timeout);
        let worked_without = reads()?.status.success();
        std::fs::write(trial.path().join(name), text).map_err(failed)?;
        let output = reads()?;
        // If apt is broken by another source, that is not this one's fault.
        if output.status.success() || !worked_without {
            return Ok(());
        }
        let words = output.stderr.replace(&*trial.path().to_string_lossy(), SOURCES);
        let url = stanzas(text).pop().and_then(|mut it| it.remove("uris")).unwrap_or_default();
        let rivals = files_that_name(url.trim().trim_end_matches('/'), id);
        let help = match rivals.is_empty() {
            true => "nothing was changed; fix the error that apt reports".into(),
            false => format!("nothing was changed; remove the same source from {}", listed(rivals)),
        };
        Err(Failure::new("with this source, every apt command would fail")
            .quote(&command::last_lines(&words))
            .help(help))
    }

    /// With its old index apt would go on installing what the new key doesn't vouch for. Without
    /// one, the next install refreshes.
    fn forget(&self, id: &str, context: &dyn ApplyContext) -> Result<(), Failure> {
        // Sources that apt can't read are about to be fixed, and gave it no index.
        let mut all = index_files(self.timeout).unwrap_or_default();
        let files = Vec::from_iter(self.files(id).all().filter_map(|it| all.remove(it)).flatten());
        if !files.is_empty() {
            apt::wait_for_locks(self.timeout, context)?;
        }
        files.iter().try_for_each(|file| crate::record::remove(file))
    }
}

fn files_that_name(url: &str, except: &str) -> Vec<String> {
    let parts = std::fs::read_dir(SOURCES).into_iter().flatten().flatten().map(|it| it.path());
    let files = parts.chain(["/etc/apt/sources.list".into()]);
    files
        .filter(|path| !path.ends_with(format!("{except}.sources")))
        .filter(|path| crate::mounts::read_text(path).is_ok_and(|text| text.contains(url)))
        .map(|path| path.display().to_string())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_output_is_survived() {
        let sample = "# x\nTypes: deb\nURIs: a\n b\nSigned-By: /k\n\nURIs: c\ndeb [a=b] u s c\n";
        crate::fuzz::survives(sample, |text| drop(Deb822 { timeout: Duration::ZERO }.read(text)));
    }
}
