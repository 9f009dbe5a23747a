//! Reads the messages of `apt-get update`, and tells a source that failed from one with a warning.

use crate::command;
use crate::package::refresh::Refresh;

/// apt says this of a component that a source lacks, and fetches the other components.
const MISSING_COMPONENT: &str = "W: Skipping acquire of configured file";

/// apt only warns of a source whose old index it keeps. Other warnings, such as those of a legacy
/// keyring, a weak key or a duplicate source, are about an index that it did fetch.
const FAILURES: [&str; 5] = [
    "E: ",
    "W: Failed to fetch ",
    "W: An error occurred during the signature verification",
    "W: Some index files failed to download",
    MISSING_COMPONENT,
];

pub(super) fn read(stderr: &str) -> Refresh {
    let (mut failures, mut warnings, mut details) = (Vec::new(), Vec::new(), Vec::new());
    for line in stderr.lines().filter(|line| !line.starts_with("N: ")).map(plain) {
        match &line {
            it if FAILURES.iter().any(|start| it.starts_with(start)) => failures.push(line),
            it if it.starts_with("W: ") => warnings.push(line),
            _ => details.push(line),
        }
    }
    // Only the last lines are quoted, so the failures go last.
    let complaints = [details, warnings, failures.clone()].concat().join("\n");
    Refresh { complaints: command::last_lines(&complaints), failures }
}

/// Spells each URL one way, because only some of apt's messages have its password and its escapes.
fn plain(text: &str) -> String {
    let word = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
        let authority = rest.split('/').next().unwrap_or_default();
        let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
        format!("{scheme}://{rest}")
    };
    let text = Vec::from_iter(text.split(' ').map(word)).join(" ");
    text.replace("%2b", "+").replace("%7e", "~")
}

/// One index, as `apt-cache policy` names it.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) url: String,
    /// This is `SUITE/COMPONENT`, or the directory of a flat repository, which ends in `/`.
    pub(super) part: String,
}

impl Source {
    /// Says whether apt is left with an old index of this source.
    pub(super) fn has_failed(&self, refresh: &Refresh) -> bool {
        let mut failures = refresh.failures.iter().filter(|it| !it.starts_with(MISSING_COMPONENT));
        failures.any(|line| self.is_named_in(line))
    }

    /// A message names `URL SUITE` or a file's URL. One bad file fails its whole suite.
    fn is_named_in(&self, line: &str) -> bool {
        let (url, part) = (plain(&self.url), plain(&self.part));
        let words = Vec::from_iter(line.split([' ', '\'']));
        let is_flat = part.is_empty() || part.ends_with('/');
        let suite = part.split('/').next().unwrap_or_default();
        let is_its_file = |word: &&str| match is_flat {
            true => word.strip_prefix(&format!("{url}/{part}")).is_some_and(|it| !it.contains('/')),
            false => word.starts_with(&format!("{url}/dists/{suite}/")),
        };
        let is_its_suite = |it: &str| it == part || part.starts_with(&format!("{it}/"));
        words.iter().any(is_its_file)
            || words.windows(2).any(|pair| pair[0] == url && is_its_suite(pair[1]))
    }
}

/// Says whether the refresh explains why the repository at `url` has no index. If it doesn't, the
/// repository is merely empty.
pub(super) fn may_have_missed(url: &str, refresh: &Refresh) -> bool {
    let url = plain(url);
    let may_concern_it = |line: &String| {
        !line.starts_with(MISSING_COMPONENT) || line.contains(url.trim_end_matches('/'))
    };
    refresh.failures.iter().any(may_concern_it)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_failed(part: &str, stderr: &str) -> bool {
        Source { url: "http://h/apt".into(), part: part.into() }.has_failed(&read(stderr))
    }

    #[test]
    fn a_warning_or_another_source_is_no_failure() {
        for line in [
            "W: http://h/apt/dists/stable/InRelease: Key is stored in legacy trusted.gpg keyring",
            "W: http://h/apt/dists/stable/InRelease: Signature by key AB uses weak algorithm (rsa1024)",
            "W: http://h/apt/dists/stable/InRelease: Policy will reject signature within a year",
            "W: Conflicting distribution: http://h/apt stable InRelease (expected stable but got old)",
            "N: Repository 'http://h/apt stable InRelease' changed its 'Suite' value from 'a' to 'b'",
            "W: Skipping acquire of configured file 'x/Packages' as repository 'http://h/apt stable InRelease' doesn't",
            "E: The repository 'http://h/apt stable-updates Release' does not have a Release file.",
            "E: The repository 'http://h/apt2 stable Release' does not have a Release file.",
            "W: Failed to fetch http://h/apt/dists/stable-updates/InRelease  Could not connect",
        ] {
            assert!(!has_failed("stable/main", line), "{line}");
        }
        assert!(!has_failed("./", "E: Failed to fetch http://h/apt/./sub/Packages  404"));
    }

    #[test]
    fn a_failure_counts_however_many_lines_follow_it() {
        let more = "\nE: Failed to fetch http://other/./Packages  404".repeat(100);
        for line in [
            "W: Failed to fetch http://h/apt/dists/stable/InRelease  Could not connect",
            "E: Failed to fetch http://h/apt/dists/stable/main/binary-amd64/Packages  Hash Sum mismatch",
            "E: Repository 'http://h/apt stable InRelease' changed its 'Origin' value from '' to 'x'",
            "E: The repository 'http://h/apt stable Release' no longer has a Release file.",
            "E: Release file for http://me:pw@h/apt/dists/stable/InRelease is expired",
        ] {
            assert!(has_failed("stable/main", &format!("{line}{more}")), "{line}");
            assert!(!read(line).complaints.contains("pw"));
        }
        assert!(has_failed("./", "E: Failed to fetch http://h/apt/./Packages  404"));
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample =
            "W: a\nE: The repository 'http://me:pw@h/apt stable Release' http://h/apt/./x\n";
        crate::fuzz::survives(sample, |text| _ = has_failed("./", text));
    }
}
