//! File modes.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, as_text};

/// Permission bits, with setuid, setgid and sticky. A mode is always read as octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(u32);

impl Mode {
    /// Takes the permission bits from an `st_mode`.
    pub fn from_bits(bits: u32) -> Self {
        Self(bits & 0o7777)
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    /// Returns the reason why this mode at `path` needs `allowPrivileged`, if it does.
    pub fn privilege(self, path: &std::path::Path) -> Option<&'static str> {
        const SYSTEM: [&str; 6] = ["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot"];
        if self.0 & 0o4000 != 0 {
            Some("is setuid")
        } else if self.0 & 0o2000 != 0 {
            Some("is setgid")
        } else if self.0 & 0o002 != 0 && SYSTEM.iter().any(|directory| path.starts_with(directory))
        {
            Some("lets everyone write to a system path")
        } else {
            None
        }
    }
}

impl FromStr for Mode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        let octal = digits.len() >= 3 && digits.bytes().all(|byte| byte.is_ascii_digit());
        match u32::from_str_radix(digits, 8) {
            Ok(bits) if octal && bits <= 0o7777 => Ok(Self(bits)),
            _ => Err(Invalid::new(
                text,
                "is not a file mode",
                "write three or four octal digits, such as \"0644\"",
            )),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

as_text!(Mode);
