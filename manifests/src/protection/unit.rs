//! The files from which systemd takes the agent's unit, and the edits that would disable it.

use std::io::Cursor;
use std::path::Path;

use crate::content::Content;

pub const AGENT_UNIT: &str = "datum.service";

/// The system's search path from systemd.unit(5), and `/lib` as well as `/usr/lib`.
const UNIT_DIRECTORIES: [&str; 13] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/run/systemd/generator.late",
];
const DROP_IN_DIRECTORIES: [&str; 2] = ["datum.service.d", "service.d"];
/// No unit file comes near this size, so larger content isn't read into memory to be checked.
const LARGEST_UNIT: usize = 1 << 20;

/// What a resource does to a path.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Edit<'a> {
    Remove,
    /// The path becomes a symlink to this target.
    Link(&'a str),
    /// The path is written. The function returns the text if it is known, and is called only for
    /// the files of the agent's unit.
    Write(&'a dyn Fn() -> Option<Vec<u8>>),
}

impl Edit<'_> {
    /// Returns the text of a unit file, unless it needs a secret or a download, or is too large.
    pub fn text_of(content: &Content) -> Option<Vec<u8>> {
        let mut buffer = Cursor::new(vec![0; LARGEST_UNIT].into_boxed_slice());
        content.fetch().is_none().then(|| content.write_to(&mut buffer))?.ok()?;
        buffer.get_ref().get(..usize::try_from(buffer.position()).ok()?).map(Vec::from)
    }
}

/// The part that a path plays in the agent's unit.
enum Role {
    UnitFile,
    DropIn,
    EnablingLink,
}

/// If the path is inside a unit directory, returns it relative to that directory.
fn within_unit_directory(path: &Path) -> Option<&str> {
    let path = path.to_str().filter(|path| path.contains("/systemd/"))?;
    UNIT_DIRECTORIES.iter().find_map(|directory| path.strip_prefix(directory)?.strip_prefix('/'))
}

fn role(path: &Path) -> Option<Role> {
    let rest = within_unit_directory(path)?;
    let Some((directory, name)) = rest.split_once('/') else {
        return (rest == AGENT_UNIT).then_some(Role::UnitFile);
    };
    if DROP_IN_DIRECTORIES.contains(&directory) && name.ends_with(".conf") {
        return Some(Role::DropIn);
    }
    let enables = [".wants", ".requires", ".upholds"].iter().any(|it| directory.ends_with(it));
    (enables && name == AGENT_UNIT).then_some(Role::EnablingLink)
}

/// Whether a user who can write to `path` can change what the unit runs, or whether it runs.
pub(super) fn is_controlled_by(path: &Path) -> bool {
    let holds_part_of_unit =
        |name: &str| name == "multi-user.target.wants" || DROP_IN_DIRECTORIES.contains(&name);
    role(path).is_some()
        || within_unit_directory(path).is_some_and(holds_part_of_unit)
        || UNIT_DIRECTORIES.iter().any(|directory| Path::new(directory).starts_with(path))
}

pub(super) fn is_disabled_by(path: &Path, edit: Edit<'_>) -> bool {
    let Some(role) = role(path) else { return false };
    match (role, edit) {
        (Role::DropIn, Edit::Remove | Edit::Link(_)) => false,
        (Role::DropIn, Edit::Write(text)) => {
            text().is_some_and(|text| starts_agent(&text) == Some(false))
        }
        (Role::UnitFile, Edit::Write(text)) => {
            text().is_some_and(|text| starts_agent(&text) != Some(true))
        }
        // systemd ignores an entry of a `.wants` directory that is not a symlink.
        (_, Edit::Remove) | (Role::EnablingLink, Edit::Write(_)) => true,
        (_, Edit::Link(target)) => {
            let target = path.with_file_name(target);
            !target.ends_with(AGENT_UNIT) || target == path
        }
    }
}

/// Returns whether the last `ExecStart=` in the text names datum, or `None` if there is none.
fn starts_agent(text: &[u8]) -> Option<bool> {
    let text = String::from_utf8_lossy(text).replace("\\\r\n", " ").replace("\\\n", " ");
    let mut settings = text.lines().rev().filter_map(|line| line.split_once('='));
    settings
        .find(|(key, _)| key.trim() == "ExecStart")
        .map(|(_, command)| command.contains("datum"))
}
