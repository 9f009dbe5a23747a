//! The table in which dnf 4 and 5 say what a transaction would do.

use super::rpm::Build;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Effects {
    pub(super) installs: Vec<Build>,
    pub(super) removals: Vec<Build>,
}

fn build(name: &str, architecture: &str, version: &str) -> Build {
    let version = version.strip_prefix("0:").unwrap_or(version).into();
    Build { name: name.into(), architecture: architecture.into(), version }
}

/// Returns `None` if the table has an unknown section, because that section might list removals.
pub(super) fn parse(output: &str) -> Option<Effects> {
    let (table, _) = output.split_once("\nTransaction Summary")?;
    // A row starts after one space. dnf 4 goes on in a later column of the next line if a cell is
    // long. dnf 4 and dnf 5 both name a replaced package on such a continuation line.
    let mut rows: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut section = None;
    for line in table.lines().filter(|line| !line.trim().is_empty()) {
        let words = Vec::from_iter(line.split_whitespace());
        if !line.starts_with(' ') {
            section =
                line.trim_end().strip_suffix(':').filter(|it| !it.starts_with("Updating and"));
        } else if let Some(section) = section {
            match rows.last_mut().filter(|_| line.starts_with("  ") && words[0] != "replacing") {
                Some((_, row)) => row.extend(words),
                None => rows.push((section, words)),
            }
        }
    }
    let mut effects = Effects::default();
    for (section, row) in rows {
        match (section.split(' ').next()?, &row[..]) {
            _ if section.contains("module") || section.starts_with("Skipping") => {}
            (_, ["replacing", both, version]) => {
                let (name, architecture) = both.rsplit_once('.')?;
                effects.replace(build(name, architecture, version));
            }
            (_, ["replacing", name, architecture, version, ..]) => {
                effects.replace(build(name, architecture, version));
            }
            (
                "Installing" | "Upgrading" | "Downgrading" | "Reinstalling",
                [name, arch, version, ..],
            ) => {
                effects.installs.push(build(name, arch, version));
            }
            ("Removing", [name, arch, version, ..]) => {
                effects.removals.push(build(name, arch, version))
            }
            ("Changing", _) => {}
            _ => return None,
        }
    }
    (effects != Effects::default()).then_some(effects)
}

impl Effects {
    /// Another version of the same package is no removal.
    fn replace(&mut self, old: Build) {
        if self.installs.last().is_none_or(|new| new.name != old.name) {
            self.removals.push(old);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(output: &str) -> Option<String> {
        let list = |all: &[Build]| Vec::from_iter(all.iter().map(Build::exact)).join(" ");
        parse(output).map(|it| format!("{} / {}", list(&it.installs), list(&it.removals)))
    }

    #[test]
    fn dnf_4_with_a_wrapped_row_and_an_obsoleted_package() {
        let output = "Dependencies resolved.\n=====\n Package  Arch  Version  Repository  Size\n=====\n\
            Installing:\n a-very-long-name\n          noarch  2:1-1  local  5 k\n     replacing  old.noarch 1-1\n\
            Removing dependent packages:\n app  x86_64  1-1  @local  0\n\nTransaction Summary\n";
        let expected = "a-very-long-name-2:1-1.noarch / old-0:1-1.noarch app-0:1-1.x86_64";
        assert_eq!(names(output).unwrap(), expected);
    }

    /// dnf 5 can't be run here, so this follows its published output.
    #[test]
    fn dnf_5_says_replacing_of_a_plain_upgrade_too() {
        let output = "Updating and loading repositories:\n Fedora  100% | 1 KiB/s\nRepositories loaded.\n\
            Package  Arch  Version  Repository  Size\nUpgrading:\n lib  x86_64  2-1  updates  1.0 KiB\n   \
            replacing lib  x86_64  1-1  fedora  1.0 KiB\n   replacing compat  noarch  0:1-1  fedora  0.0   B\n\n\
            Transaction Summary:\n Upgrading:  1 package\n";
        assert_eq!(names(output).unwrap(), "lib-0:2-1.x86_64 / compat-0:1-1.noarch");
    }

    #[test]
    fn what_is_not_understood_is_not_taken_for_harmless() {
        let table =
            |section| format!("Installing:\n a noarch 1-1 r 1\n{section}\n\nTransaction Summary\n");
        assert_eq!(names(&table("Erasing:\n b noarch 1-1 r 1")), None);
        assert_eq!(names(&table("Removing:\n b")), None);
        assert_eq!(names("Installing:\n a noarch 1-1 r 1\n"), None);
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "Installing:\n a\n     noarch 1-1 r 1\n     replacing  b.noarch 1-1\nRemoving:\n c noarch 1-1 r 1\n\nTransaction Summary\n";
        crate::fuzz::survives(sample, |text| drop(parse(text)));
    }
}
