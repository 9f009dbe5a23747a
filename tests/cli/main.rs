//! The real program on files in a temporary directory, as any user.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod blocks;
mod bundle;
mod commands;
mod encrypted_secrets;
mod extensions;
mod files;
mod fleet;
mod import;
mod interface;
mod layout;
mod limits;
mod links;
mod maintenance;
mod orphans;
mod pools;
mod purge;
mod reference;
mod review;
mod secrets;
mod settings;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod trees;
mod trust;
mod variables;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use support::{PROGRAM, Run, manifests};

/// A directory with the manifests in `m/`, the state in `state/`, and targets in `t/`.
struct Scene(tempfile::TempDir);

impl Scene {
    fn new(lines: &str) -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        fs::create_dir(scene.path("t")).unwrap();
        scene.declare(lines);
        scene
    }

    /// `@` stands for the directory of targets.
    fn declare(&self, lines: &str) {
        self.write("m/site.yaml", manifests(lines).replace('@', self.path("t").to_str().unwrap()));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .current_dir(self.0.path())
            .env_clear()
            .args(words.split(' '))
            .args(["--state=state", "--host=web1"]);
        command
    }

    fn datum(&self, words: &str) -> Run {
        self.command(words).output().unwrap().into()
    }

    /// Runs a script in the scene's directory, and returns its trimmed output.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.current_dir(self.0.path()).args(["-eo", "pipefail", "-c", script]);
        Run::from(bash.output().unwrap()).exits(0).stdout.trim().into()
    }

    fn converge(&self) -> Run {
        self.datum("converge m --json")
    }
}
