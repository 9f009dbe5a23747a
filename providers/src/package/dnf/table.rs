//! The table in which dnf 4 and 5 say what a transaction would do.

use std::collections::HashSet;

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

/// What the rows under a heading are.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Installs,
    Removals,
    /// Modules, groups, packages that are skipped, and packages that only get a new reason.
    Harmless,
    Unknown,
}

impl Section {
    fn of(heading: &str) -> Self {
        let heading = heading.to_ascii_lowercase();
        let words = Vec::from_iter(heading.split(' '));
        // "Installing group/module packages" lists packages, and "Installing groups" doesn't.
        let is_of_sets = words.iter().any(|it| ["module", "modules", "groups"].contains(it))
            && !words.contains(&"packages");
        match words[0] {
            _ if is_of_sets => Self::Harmless,
            // The heading of dnf 4's skipped conflicts has a second line, which gives advice.
            "skipping" | "(add" | "changing" => Self::Harmless,
            "installing" | "upgrading" | "downgrading" | "reinstalling" => Self::Installs,
            "removing" => Self::Removals,
            _ => Self::Unknown,
        }
    }
}

struct Row<'a> {
    section: Section,
    /// The row names a package that the row above it replaces.
    is_replaced: bool,
    cells: Vec<&'a str>,
}

impl Row<'_> {
    fn build(&self) -> Option<Build> {
        let (name, architecture, version) = match self.cells[..] {
            [both, version] if self.is_replaced => {
                let (name, architecture) = both.rsplit_once('.')?;
                (name, architecture, version)
            }
            [name, architecture, version, ..] => (name, architecture, version),
            _ => return None,
        };
        version.contains('-').then(|| build(name, architecture, version))
    }
}

/// Returns the rows between the table's header and its summary. Plugins print what they like
/// before and after those.
fn rows(output: &str) -> Option<Vec<Row<'_>>> {
    let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
    let is_header = |at: &usize| {
        // dnf 4 wraps even its header if a column is narrow.
        let words = lines[*at..].iter().flat_map(|line| line.split_whitespace()).take(3);
        matches!(Vec::from_iter(words)[..], ["Package", "Arch" | "Architecture", "Version"])
    };
    let table = &lines[(0..lines.len()).find(is_header)?..];
    let table = &table[..table.iter().position(|line| line.starts_with("Transaction Summary"))?];
    let (mut rows, mut section) = (Vec::<Row<'_>>::new(), None);
    for line in table {
        if !line.starts_with(' ') {
            section = line.trim_end().strip_suffix(':').map(Section::of).or(section);
            continue;
        }
        let Some(section) = section else { continue };
        // A row starts after one space. dnf 4 goes on in a later column of the next line if a cell
        // is long. dnf 4 and dnf 5 both name a replaced package on such a line.
        let cells = Vec::from_iter(line.split_whitespace());
        let is_indented = line.starts_with("  ");
        match (&cells[..], rows.last_mut().filter(|it| it.section == section)) {
            (["replacing", cells @ ..], _) if is_indented => {
                rows.push(Row { section, is_replaced: true, cells: cells.into() });
            }
            (_, Some(row)) if is_indented => row.cells.extend(cells),
            _ => rows.push(Row { section, is_replaced: false, cells }),
        }
    }
    Some(rows)
}

/// Returns `None` if an unknown section lists packages, because they might be removals.
pub(super) fn parse(output: &str) -> Option<Effects> {
    let (mut effects, mut replaced) = (Effects::default(), Vec::new());
    for row in rows(output)? {
        match (row.section, row.build()) {
            (Section::Harmless, _) | (Section::Unknown, None) => {}
            (Section::Unknown, Some(_)) | (_, None) => return None,
            (_, Some(build)) if row.is_replaced => replaced.push(build),
            (Section::Installs, Some(build)) => effects.installs.push(build),
            (Section::Removals, Some(build)) => effects.removals.push(build),
        }
    }
    // A package that is split in two is listed as replaced by both halves, and it stays.
    let staying: HashSet<_> = effects.installs.iter().map(|build| &build.name).collect();
    for old in replaced.into_iter().filter(|old| !staying.contains(&old.name)) {
        if !effects.removals.contains(&old) {
            effects.removals.push(old);
        }
    }
    Some(effects)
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
        let expected = "a-very-long-name-2:1-1.noarch / app-0:1-1.x86_64 old-0:1-1.noarch";
        assert_eq!(names(output).unwrap(), expected);
    }

    #[test]
    fn dnf_5_says_replacing_of_a_plain_upgrade_too() {
        let output = "Updating and loading repositories:\n Fedora  100% | 1 KiB/s\nRepositories loaded.\n\
            Package  Arch  Version  Repository  Size\nUpgrading:\n lib  x86_64  2-1  updates  1.0 KiB\n   \
            replacing lib  x86_64  1-1  fedora  1.0 KiB\n   replacing compat  noarch  0:1-1  fedora  0.0   B\n\n\
            Transaction Summary:\n Upgrading:  1 package\n";
        assert_eq!(names(output).unwrap(), "lib-0:2-1.x86_64 / compat-0:1-1.noarch");
    }

    fn table(more: &str) -> String {
        format!(
            "Package Arch Version\nInstalling:\n a noarch 1-1 r 1\n{more}\n\nTransaction Summary\n"
        )
    }

    #[test]
    fn only_sections_of_packages_count() {
        for harmless in [
            "Enabling module streams:\n nodejs     18",
            "Switching module streams:\n perl     5.26 -> 5-32\n   replacing old 1",
            "Installing module profiles:\n nodejs/common",
            "Resetting modules:\n nodejs",
            "Installing Environment Groups:\n Server with a-GUI",
            "Removing Groups:\n Tools",
            "Upgrading groups:\n C Development Tools and Libraries",
            "Installing groups dependencies:\n Core",
            "Changing reason:\n b noarch 1-1 r 1\n   Dependency -> User",
            "Skipping packages with broken dependencies or part of a group:\n b noarch 1-1 r 1",
            "Skipping packages with conflicts:\n(add '--best' to command line to force their upgrade):\n b noarch 1-1 r 1",
            "A plugin says:\n  have a nice day",
        ] {
            assert_eq!(names(&table(harmless)).as_deref(), Some("a-0:1-1.noarch / "), "{harmless}");
        }
        let more = table("Installing group/module packages:\n b noarch 1-1 r 1");
        assert_eq!(names(&more).unwrap(), "a-0:1-1.noarch b-0:1-1.noarch / ");
    }

    #[test]
    fn a_banner_neither_adds_nor_hides_a_row() {
        let banner =
            "Removing old kernels is advised:\n see the-manual page-1\nTransaction Summary\n";
        let output = banner.to_owned() + &table("Removing:\nA plugin was here.\n b noarch 1-1 r 1");
        assert_eq!(names(&output).unwrap(), "a-0:1-1.noarch / b-0:1-1.noarch");
    }

    #[test]
    fn a_package_that_is_split_is_not_removed() {
        let output = table("     replacing  b.noarch 1-1\nUpgrading:\n b noarch 2-1 r 1");
        assert_eq!(names(&output).unwrap(), "a-0:1-1.noarch b-0:2-1.noarch / ");
    }

    #[test]
    fn what_is_not_understood_is_not_taken_for_harmless() {
        assert_eq!(names(&table("Erasing:\n b noarch 1-1 r 1")), None);
        assert_eq!(names(&table("Removing:\n b")), None);
        assert_eq!(names("Package Arch Version\nInstalling:\n a noarch 1-1 r 1\n"), None);
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "Package Arch Version\nInstalling:\n a\n     noarch 1-1 r 1\n     replacing  b.noarch 1-1\nRemoving:\n c noarch 1-1 r 1\n\nTransaction Summary\n";
        crate::fuzz::survives(sample, |text| drop(parse(text)));
    }
}
