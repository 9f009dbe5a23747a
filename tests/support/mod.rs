//! What the tests of the real program share: a short way to write manifests, and its results.

#![allow(dead_code, reason = "each test program uses a part")]

pub(crate) mod manual;

use std::process::Output;

use serde_json::Value;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_datum");
pub(crate) const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Manifests from lines of the form `Type[name] {desired} ; key: value ; key: value`.
pub(crate) fn manifests(lines: &str) -> String {
    let document = |line: &str| {
        let (reference, rest) = line.split_once("] ").unwrap();
        let (kind, name) = reference.split_once('[').unwrap();
        let rest = rest.replace(" ; ", "\n");
        format!("---\ndatum: v1alpha1\ntype: {kind}\nname: {name}\ndesired: {rest}\n")
    };
    lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(document).collect()
}

/// What a command left.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub(crate) fn resource(&self, reference: &str) -> Value {
        let json = self.json();
        let found = json["resources"]
            .as_array()
            .and_then(|all| all.iter().find(|it| it["ref"] == reference));
        found.unwrap_or_else(|| panic!("no {reference} in {}", self.stdout)).clone()
    }

    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// The pass's outcome, with the exit code that goes with it.
    #[track_caller]
    pub(crate) fn is(&self, outcome: &str) -> &Self {
        assert_eq!(self.json()["outcome"], outcome, "{}", self.stdout);
        self.exits(match outcome {
            "failed" => 1,
            "drifted" => 2,
            _ => 0,
        })
    }

    #[track_caller]
    pub(crate) fn has(&self, reference: &str, key: &str, value: impl Into<Value>) -> &Self {
        assert_eq!(
            self.resource(reference)[key],
            value.into(),
            "{reference} {key}: {}",
            self.stdout
        );
        self
    }

    /// The resource failed, or in a plan would fail, with these words in its error.
    #[track_caller]
    pub(crate) fn fails(&self, reference: &str, words: &str) -> &Self {
        let error = self.resource(reference)["error"].as_str().map(String::from);
        assert!(
            error.is_some_and(|error| error.contains(words)),
            "{reference} {words:?}: {}",
            self.stdout
        );
        self.exits(1)
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) -> &Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "{words:?}: {}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// What is owed, as `operation reference`.
    #[track_caller]
    pub(crate) fn owes(&self, expected: &[&str]) -> &Self {
        let json = self.json();
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        let owed = json["owed"].as_array().unwrap().iter();
        let owed: Vec<_> =
            owed.map(|it| format!("{} {}", word(&it["operation"]), word(&it["ref"]))).collect();
        assert_eq!(owed, expected, "{}", self.stdout);
        self
    }
}
