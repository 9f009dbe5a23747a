//! What kind of host this is.

use datum_manifests::Expectation;

use crate::failure::Failure;

/// os-release(5).
pub(crate) struct OsRelease(String);

impl OsRelease {
    pub(crate) fn read() -> Result<Self, Failure> {
        let text = crate::mounts::read_text("/etc/os-release")
            .or_else(|_| crate::mounts::read_text("/usr/lib/os-release"));
        text.map(Self).map_err(|error| Failure::io("read /etc/os-release", error))
    }

    /// Empty if it isn't set.
    pub(crate) fn get(&self, key: &str) -> &str {
        let value = self.0.lines().rev().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or_default().trim().trim_matches(['"', '\''])
    }

    /// Red Hat's family has its codename only in the parentheses of `VERSION`.
    pub(crate) fn codename(&self) -> &str {
        let in_parentheses = || self.get("VERSION").split(['(', ')']).nth(1).unwrap_or_default();
        Some(self.get("VERSION_CODENAME"))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(in_parentheses)
    }

    pub(crate) fn family(&self) -> Option<Family> {
        let mut ids =
            ["ID", "ID_LIKE"].into_iter().flat_map(|key| self.get(key).split_whitespace());
        ids.find_map(|id| match id {
            "debian" | "ubuntu" => Some(Family::Debian),
            "rhel" | "fedora" | "centos" => Some(Family::RedHat),
            _ => None,
        })
    }

    /// A distribution of no known family is a family of its own.
    pub(crate) fn family_name(&self) -> &str {
        match self.family() {
            Some(Family::Debian) => "debian",
            Some(Family::RedHat) => "redhat",
            None => self.get("ID"),
        }
    }
}

/// Which package manager a distribution goes by, whatever else is installed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Debian,
    RedHat,
}

impl Family {
    /// The error is why packages and repositories are skipped here.
    pub(crate) fn of_this_host() -> Result<Self, String> {
        let release = OsRelease::read().map_err(|failure| failure.to_string())?;
        let family = release.family().ok_or_else(|| {
            let name = Some(release.get("ID")).filter(|it| !it.is_empty()).unwrap_or("this system");
            format!("there is no package provider for {name}")
        })?;
        let program = match family {
            Self::Debian => "apt-get",
            Self::RedHat if crate::command::locate("dnf5").is_some() => "dnf5",
            Self::RedHat => "dnf",
        };
        crate::command::locate(program).map(|_| family).ok_or(format!("{program} is not installed"))
    }
}

/// Fails if this isn't the kind of host that its Host document expects.
pub fn check_expectation(expected: &Expectation) -> Result<(), Failure> {
    if *expected == Expectation::default() {
        return Ok(());
    }
    let release = OsRelease::read()?;
    let system = nix::sys::utsname::uname()
        .map_err(|errno| Failure::io("get this machine's architecture", errno))?;
    let facts = [
        ("os", &expected.os, release.get("ID")),
        ("version", &expected.version, release.get("VERSION_ID")),
        ("codename", &expected.codename, release.get("VERSION_CODENAME")),
        ("arch", &expected.arch, &system.machine().to_string_lossy()),
    ];
    let mismatch = |(key, expected, found): (&str, &Option<String>, &str)| {
        let expected = expected.as_deref().filter(|expected| *expected != found)?;
        Some(format!(
            "{key} is {}, not {expected}",
            if found.is_empty() { "unknown" } else { found }
        ))
    };
    match facts.into_iter().filter_map(mismatch).reduce(|all, next| format!("{all}; {next}")) {
        None => Ok(()),
        Some(what) => Err(Failure::new(format!(
            "this is not the host that its Host document expects: {what}"
        ))
        .help("check that `host` names this machine, or correct `expect`")),
    }
}
