//! apt's index: refreshing it, what it has, and what a transaction would do.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use super::update::{self, Source};
use crate::command;
use crate::failure::Failure;
use crate::package::refresh::Refresh;

/// Names are names, and the host's own settings may not widen a transaction.
pub(super) const EXACT: [&str; 5] = [
    "-oAPT::Cmd::Pattern-Only=true",
    "-oAPT::Get::AutomaticRemove=false",
    "-oAPT::Get::Purge=false",
    "-oAPT::Get::Fix-Missing=false",
    "--allow-downgrades",
];
/// Without these, even a simulation writes two caches and a log.
pub(super) const NO_WRITES: [&str; 3] =
    ["-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=", "-oDir::Log::Planner="];

#[derive(Clone, Copy)]
pub(super) struct Index {
    pub(super) timeout: Duration,
    /// A pass that applies lets apt keep its caches, which makes each question much quicker.
    pub(super) read_only: bool,
}

/// What apt has under one name. A virtual package has no versions.
#[derive(Debug, Default)]
pub(super) struct Offer {
    pub(super) versions: Vec<String>,
    pub(super) candidate: Option<String>,
    /// The indexes that have any version.
    pub(super) sources: Vec<Source>,
}

/// What a transaction would do.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub(super) installs: Vec<String>,
    pub(super) removals: Vec<String>,
}

impl Index {
    fn program(self, name: &str, verb: &str) -> Command {
        let mut command = command::program(name);
        command.arg(verb).args(if self.read_only { &NO_WRITES[..] } else { &[] });
        command
    }

    fn cache(self, verb: &str, names: &[&str]) -> Result<String, Failure> {
        command::run(
            self.program("apt-cache", verb).args([EXACT[0], "--"]).args(names),
            self.timeout,
        )?
        .success()
    }

    /// Keyed by the name that apt printed, so a name that it took for a pattern is not found.
    pub(super) fn offers(self, names: &[&str]) -> Result<HashMap<String, Offer>, Failure> {
        if names.is_empty() {
            Ok(HashMap::new())
        } else {
            Ok(parse_policy(&self.cache("policy", names)?))
        }
    }

    pub(super) fn refresh(self) -> Refresh {
        match command::run(self.program("apt-get", "update").arg("--quiet"), self.timeout) {
            Ok(output) => update::read(&output.stderr),
            Err(failure) => Refresh::unfinished(&failure),
        }
    }

    /// The real packages behind a virtual name.
    pub(super) fn providers(self, name: &str) -> Result<Vec<String>, Failure> {
        let text = self.cache("showpkg", &[name])?;
        let lines = text.lines().skip_while(|line| !line.starts_with("Reverse Provides:")).skip(1);
        let mut names: Vec<String> =
            lines.filter_map(|line| Some(line.split_whitespace().next()?.into())).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub(super) fn simulate(self, arguments: &[String]) -> Result<Effects, Failure> {
        let mut apt = self.program("apt-get", "install");
        let output = command::run(apt.args(EXACT).arg("--simulate").args(arguments), self.timeout)?;
        if !output.status.success() {
            let unmet = output
                .stdout
                .split_once("The following packages have unmet")
                .map_or("", |(_, rest)| rest);
            let unmet = unmet.split_once('\n').map_or("", |(_, lines)| lines);
            return Err(Failure::new("apt can't do this")
                .quote(&command::last_lines(&format!("{unmet}\n{}", output.stderr))));
        }
        let mut effects = Effects::default();
        for line in output.stdout.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["Inst", name, ..] => effects.installs.push(name.into()),
                ["Remv" | "Purg", name, ..] => effects.removals.push(name.into()),
                _ => {}
            }
        }
        Ok(effects)
    }
}

fn parse_policy(text: &str) -> HashMap<String, Offer> {
    let mut offers: Vec<(String, Offer)> = Vec::new();
    for line in text.lines() {
        if let Some(name) = line.strip_suffix(':').filter(|_| !line.starts_with(' ')) {
            offers.push((name.into(), Offer::default()));
        } else if let Some((_, offer)) = offers.last_mut() {
            // A version stands in column 5, and the sources that have it further in.
            let version = line.strip_prefix(" *** ").or_else(|| line.strip_prefix("     "));
            offer.versions.extend(
                version
                    .and_then(|it| it.split(' ').next())
                    .filter(|it| !it.is_empty())
                    .map(String::from),
            );
            if let Some(version) = line.strip_prefix("  Candidate: ").filter(|it| *it != "(none)") {
                offer.candidate = Some(version.into());
            }
            // The priority comes first. dpkg's own list of packages has a path and no more.
            let words = line.strip_prefix("      ").map(|it| it.trim_start().split(' '));
            if let [_, url, part, ..] = Vec::from_iter(words.into_iter().flatten())[..] {
                offer.sources.push(Source { url: url.into(), part: part.into() });
            }
        }
    }
    offers.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_output_is_survived() {
        let sample = "hello:\n  Candidate: 2.10-3\n  Version table:\n *** 2.10-3 500\n        500 file:/srv ./ Packages\n     1:1 100\n";
        crate::fuzz::survives(sample, |text| drop(parse_policy(text)));
    }
}
