//! What rpm has installed, from one query.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::process::Command;
use std::time::Duration;

use crate::command;
use crate::failure::Failure;

const FORMAT: &str = "%{NAME}\\t%{ARCH}\\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\\n";
const ARCHITECTURES: [&str; 8] =
    ["noarch", "x86_64", "i686", "i386", "aarch64", "ppc64le", "s390x", "riscv64"];

/// One build of a package. Several may be installed at once, as kernels are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Build {
    pub(super) name: String,
    pub(super) architecture: String,
    /// `[epoch:]version-release`, without an epoch of 0.
    pub(super) version: String,
}

impl Build {
    /// A spelling that dnf can take for nothing else.
    pub(super) fn exact(&self) -> String {
        let epoch = if self.version.contains(':') { "" } else { "0:" };
        format!("{}-{epoch}{}.{}", self.name, self.version, self.architecture)
    }

    pub(super) fn has_version(&self, version: &str) -> bool {
        self.version == version.strip_prefix("0:").unwrap_or(version)
    }

    pub(super) fn answers_to(&self, declared: &str) -> bool {
        let (name, architecture) = split(declared);
        self.name == name && architecture.is_none_or(|it| it == self.architecture)
    }
}

/// `zlib.i686` as rpm has it, or `zlib:i686` as apt does. `containerd.io` is all name.
pub(super) fn split(declared: &str) -> (&str, Option<&str>) {
    let dotted = || declared.rsplit_once('.').filter(|(_, end)| ARCHITECTURES.contains(end));
    declared.split_once(':').or_else(dotted).map_or((declared, None), |(name, it)| (name, Some(it)))
}

/// Returns a command that reads every installed package. Without `--nosignature`, rpm leaves out a
/// package whose signature it no longer accepts, such as one made with SHA-1.
pub(in crate::package) fn on_all(mode: &str) -> Command {
    let mut rpm = command::program("rpm");
    rpm.args([mode, "--all", "--nosignature"]);
    rpm
}

/// Builds by name.
#[derive(Debug, Default)]
pub(super) struct Builds(HashMap<String, Vec<Build>>);

impl Builds {
    pub(super) fn installed(timeout: Duration) -> Result<Self, Failure> {
        let output = command::run(on_all("--query").args(["--queryformat", FORMAT]), timeout)?;
        // rpm may exit 0 with nothing listed when it can't open its database.
        if output.stderr.contains("error:") {
            return Err(Failure::new("rpm can't read its database")
                .quote(&command::last_lines(&output.stderr))
                .help("see what `rpm -qa --nosignature` reports; copy the database before you repair it, because a rebuild drops each package that rpm can't read"));
        }
        Self::parse(&output.success()?, "rpm")
    }

    /// Lines of name, architecture and version, with tabs between.
    pub(super) fn parse(listing: &str, program: &str) -> Result<Self, Failure> {
        let mut builds = Self::default();
        for line in listing.lines().filter(|line| !line.is_empty()) {
            let [name, architecture, version] = line.split('\t').collect::<Vec<_>>()[..] else {
                return Err(Failure::new(format!("can't understand the output of {program}"))
                    .quote(&command::last_lines(line)));
            };
            let version = version.strip_prefix("0:").unwrap_or(version).into();
            let build = Build { name: name.into(), architecture: architecture.into(), version };
            builds.0.entry(name.into()).or_default().push(build);
        }
        Ok(builds)
    }

    pub(super) fn of<'a>(&'a self, declared: &'a str) -> impl Iterator<Item = &'a Build> {
        self.0.get(split(declared).0).into_iter().flatten().filter(|it| it.answers_to(declared))
    }

    pub(super) fn newest<'a>(&'a self, declared: &'a str) -> Option<&'a Build> {
        self.of(declared)
            .max_by(|a, b| crate::package::version::compare_rpm(&a.version, &b.version))
    }

    pub(super) fn names(&self) -> BTreeSet<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// rpm lists builds in the order of their installation, so a name gets its latest.
    pub(super) fn into_versions(self) -> BTreeMap<String, String> {
        self.0.into_values().flatten().map(|build| (build.name, build.version)).collect()
    }

    pub(super) fn has(&self, declared: &str) -> bool {
        self.of(declared).next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_are_matched_by_name_and_architecture() {
        let listing = "zlib\ti686\t0:1.2-3\nzlib\tx86_64\t2:1.3-1\ncontainerd.io\tx86_64\t1-1\n";
        let builds = Builds::parse(listing, "rpm").unwrap();
        let exact = |name| Vec::from_iter(builds.of(name).map(Build::exact)).join(" ");
        assert_eq!(exact("zlib"), "zlib-0:1.2-3.i686 zlib-2:1.3-1.x86_64");
        assert_eq!(exact("zlib.i686"), exact("zlib:i686"));
        assert_eq!(exact("zlib.i686"), "zlib-0:1.2-3.i686");
        assert_eq!(exact("containerd.io"), "containerd.io-0:1-1.x86_64");
        assert_eq!(exact("containerd"), "");
        assert!(Builds::parse("zlib 1.2\n", "rpm").is_err());
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "zlib\ti686\t0:1.2-3\nzlib\tx86_64\t2:1.3-1\n";
        crate::fuzz::survives(sample, |text| {
            drop(
                Builds::parse(text, "rpm")
                    .map(|it| Vec::from_iter(it.of("zlib").map(Build::exact))),
            )
        });
    }
}
