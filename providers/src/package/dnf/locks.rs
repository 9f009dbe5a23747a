//! Reads versionlock's list, which holds some packages and bars some versions of others.

use std::collections::BTreeSet;

use super::program::is_dnf5;
use super::rpm::Build;

pub(super) const LISTS: [&str; 2] =
    ["/etc/dnf/plugins/versionlock.list", "/etc/dnf/versionlock.toml"];

#[derive(Default)]
pub(super) struct Locks {
    /// The names of the packages that are held at a version.
    pub(super) held: BTreeSet<String>,
    /// The names and versions that `dnf versionlock exclude` has barred.
    barred: Vec<(String, String)>,
}

impl Locks {
    pub(super) fn read() -> Self {
        let text = |list| std::fs::read_to_string(list).unwrap_or_default();
        if is_dnf5() { Self::of_dnf5(&text(LISTS[1])) } else { Self::of_dnf4(&text(LISTS[0])) }
    }

    pub(super) fn bars(&self, build: &Build) -> bool {
        self.barred.iter().any(|(name, version)| *name == build.name && build.has_version(version))
    }

    /// A line is `name-epoch:version-release.*`, or has the epoch first. A `!` bars that version.
    fn of_dnf4(text: &str) -> Self {
        let mut locks = Self::default();
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let lock = line.trim_start_matches('!').trim_end_matches(".*");
            let [release, version, name] = Vec::from_iter(lock.rsplitn(3, '-'))[..] else {
                continue;
            };
            let (epoch, name) = name.split_at(name.find(':').map_or(0, |at| at + 1));
            if line.starts_with('!') {
                locks.barred.push((name.into(), format!("{epoch}{version}-{release}")));
            } else {
                locks.held.insert(name.into());
            }
        }
        locks
    }

    /// A condition whose comparator is `=` holds a package, and one with `!=` bars a version.
    fn of_dnf5(text: &str) -> Self {
        fn value<'a>(table: &'a str, key: &str) -> Option<&'a str> {
            let mut pairs = table.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(it, _)| it.trim() == key)?.1.split('"').nth(1)
        }
        let mut locks = Self::default();
        for entry in text.split("[[packages]]") {
            let Some(name) = value(entry, "name") else { continue };
            for condition in entry.split("[[packages.conditions]]") {
                match (value(condition, "comparator"), value(condition, "value")) {
                    (Some("="), _) => _ = locks.held.insert(name.into()),
                    (Some("!="), Some(version)) => locks.barred.push((name.into(), version.into())),
                    _ => {}
                }
            }
        }
        locks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barred_version_is_no_hold() {
        let four = "# Added\nmy-lib-0:1.2-3.el9.*\n1:old-style-2-1.*\n!barred-0:1-1.*\n";
        let entry = |name, comparator| {
            format!(
                "[[packages]]\nname = \"{name}\"\n[[packages.conditions]]\nkey = \"evr\"\ncomparator = \"{comparator}\"\nvalue = \"1-1\"\n"
            )
        };
        let five = format!("version = \"1.0\"\n{}{}", entry("held", "="), entry("barred", "!="));
        let build = |version: &str| Build {
            name: "barred".into(),
            architecture: "noarch".into(),
            version: version.into(),
        };
        for (locks, held) in
            [(Locks::of_dnf4(four), "my-lib old-style"), (Locks::of_dnf5(&five), "held")]
        {
            assert!(locks.bars(&build("1-1")) && !locks.bars(&build("2-1")));
            assert_eq!(Vec::from_iter(locks.held).join(" "), held);
        }
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "!1:lib-1-1.*\n[[packages]]\nname = \"a\"\ncomparator = \"=\"\n";
        crate::fuzz::survives(sample, |text| drop((Locks::of_dnf4(text), Locks::of_dnf5(text))));
    }
}
