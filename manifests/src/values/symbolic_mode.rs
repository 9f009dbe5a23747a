//! Modes in the symbolic form of chmod(1), such as `go-w`.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, Mode, as_text};

/// A change to a mode, which leaves the other bits as they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolicMode {
    text: Box<str>,
    operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Operation {
    /// The bits that `u`, `g`, `o` or `a` have chosen.
    who: u32,
    operator: char,
    permissions: Box<str>,
}

/// Without `u`, `g`, `o` or `a`, chmod leaves out the bits of the umask, which is usually 022.
const UNNAMED: u32 = 0o7755;
const SET_IDS: u32 = 0o6000;

impl SymbolicMode {
    /// Returns the permission bits that an entry with the mode `old` gets.
    pub fn apply(&self, old: u32, is_directory: bool) -> u32 {
        self.operations.iter().fold(old & 0o7777, |mode, operation| {
            let bits = |letter| match letter {
                'r' => 0o444,
                'w' => 0o222,
                'X' if !is_directory && mode & 0o111 == 0 => 0,
                'x' | 'X' => 0o111,
                's' => SET_IDS,
                't' => 0o1000,
                'u' => (mode >> 6 & 7) * 0o111,
                'g' => (mode >> 3 & 7) * 0o111,
                _ => (mode & 7) * 0o111,
            };
            let named = operation.permissions.chars().fold(0, |all, it| all | bits(it));
            let covered = if operation.who == UNNAMED { 0o7777 } else { operation.who };
            // As with chmod, `=` leaves the setuid and setgid bits of a directory.
            let cleared = if is_directory { covered & !SET_IDS } else { covered };
            match operation.operator {
                '+' => mode | named & operation.who,
                '-' => mode & !(named & operation.who),
                _ => mode & !cleared | named & operation.who,
            }
        })
    }

    /// Whether applying it again changes nothing. Only `X` and copies read the old mode.
    fn settles(&self) -> bool {
        let reads = |it: &Operation| it.permissions.contains(['X', 'u', 'g', 'o']);
        let is_stable = |old| {
            let once = self.apply(old, false);
            self.apply(once, false) == once
        };
        !self.operations.iter().any(reads) || (0..=0o777).all(is_stable)
    }
}

fn parse_clause(clause: &str, operations: &mut Vec<Operation>) -> Option<()> {
    let is_operator = |c| matches!(c, '+' | '-' | '=');
    let (letters, mut rest) = clause.split_at(clause.find(is_operator)?);
    let bits = |letter| match letter {
        'u' => Some(0o4700),
        'g' => Some(0o2070),
        'o' => Some(0o1007),
        'a' => Some(0o7777),
        _ => None,
    };
    let who = letters.chars().try_fold(0, |all, letter| Some(all | bits(letter)?))?;
    while let Some(operator) = rest.chars().next() {
        let end = rest[1..].find(is_operator).map_or(rest.len(), |at| at + 1);
        let permissions = &rest[1..end];
        let is_copy = matches!(permissions, "u" | "g" | "o");
        if !is_copy && !permissions.chars().all(|c| "rwxXst".contains(c)) {
            return None;
        }
        let who = if who == 0 { UNNAMED } else { who };
        operations.push(Operation { who, operator, permissions: permissions.into() });
        rest = &rest[end..];
    }
    Some(())
}

impl FromStr for SymbolicMode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut operations = Vec::new();
        let parsed = text.split(',').try_for_each(|it| parse_clause(it, &mut operations));
        if parsed.is_none() || text.len() > 100 {
            let help =
                "write three or four octal digits such as \"0644\", or a change such as `go-w`";
            return Err(Invalid::new(text, "is not a file mode", help));
        }
        let mode = Self { text: text.into(), operations };
        if !mode.settles() {
            let help = "name the permissions themselves, as in `u=rw,go=r`";
            return Err(Invalid::new(text, "would change a mode again at every pass", help));
        }
        Ok(mode)
    }
}

impl fmt::Display for SymbolicMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

as_text!(SymbolicMode);

/// A mode in either form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AnyMode {
    Octal(Mode),
    Symbolic(Box<SymbolicMode>),
}

impl AnyMode {
    /// Returns the permission bits that an entry with the mode `old` gets.
    pub fn apply(&self, old: u32, is_directory: bool) -> u32 {
        match self {
            Self::Octal(mode) => mode.bits(),
            Self::Symbolic(mode) => mode.apply(old, is_directory),
        }
    }

    /// Returns the bits that this sets whatever the old mode is.
    pub fn added(&self) -> Mode {
        Mode::from_bits(self.apply(0, false))
    }

    pub(crate) fn octal(&self) -> Option<Mode> {
        match self {
            Self::Octal(mode) => Some(*mode),
            Self::Symbolic(_) => None,
        }
    }

    pub fn symbolic(&self) -> Option<&SymbolicMode> {
        match self {
            Self::Octal(_) => None,
            Self::Symbolic(mode) => Some(mode),
        }
    }
}

impl FromStr for AnyMode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.starts_with(|c: char| c.is_ascii_digit()) {
            true => text.parse().map(Self::Octal),
            false => text.parse().map(|mode| Self::Symbolic(Box::new(mode))),
        }
    }
}

impl fmt::Display for AnyMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Octal(mode) => mode.fmt(f),
            Self::Symbolic(mode) => mode.fmt(f),
        }
    }
}

as_text!(AnyMode);

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_result_is_that_of_chmod() {
        let directory = tempfile::tempdir().unwrap();
        let (file, inner) = (directory.path().join("f"), directory.path().join("d"));
        fs::write(&file, "").and_then(|()| fs::create_dir(&inner)).unwrap();
        let forms = "go-w u-s a+X u=rwX,go=rX g=u o= ug+s +x +w =r a+t u+x-w o=rx,o+t";
        for (text, old) in forms.split(' ').flat_map(|it| [0o640, 0o6777].map(|old| (it, old))) {
            for path in [&file, &inner] {
                fs::set_permissions(path, fs::Permissions::from_mode(old)).unwrap();
                let mut chmod = std::process::Command::new("sh");
                chmod.args(["-c", "umask 022; chmod -- $0 $1", text]).arg(path).output().unwrap();
                let expected = path.metadata().unwrap().permissions().mode() & 0o7777;
                let found = text.parse::<SymbolicMode>().unwrap().apply(old, path.is_dir());
                assert_eq!(found, expected, "{text} on {old:o}, {path:?}");
            }
        }
        for text in ["", "u", "rw-r--r--", "u+q", "u+x,", "u=g,g=o", "é+x", "u+é"] {
            assert!(text.parse::<SymbolicMode>().is_err(), "{text}");
        }
    }
}
