//! Renders the same templates with ansible-core and with datum.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use datum_manifests::Options;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::input;

/// The rendered text, or the error.
pub(crate) type Outcome = Result<String, String>;

fn stdout_of(command: &mut Command, home: &Path) -> Vec<u8> {
    let command = command.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin");
    let output = command.env("LC_ALL", "C.UTF-8").output().unwrap();
    let said = String::from_utf8_lossy(&[&*output.stdout, &output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    output.stdout
}

pub(crate) fn with_ansible(variables: &Path, templates: &[String]) -> Vec<Outcome> {
    let home = tempfile::tempdir().unwrap();
    let list = home.path().join("templates.json");
    fs::write(&list, json!(templates).to_string()).unwrap();
    let mut python = Command::new("/usr/bin/python3");
    python.arg(input("render.py")).arg(variables).stdin(File::open(list).unwrap());
    let results: Vec<Value> = serde_json::from_slice(&stdout_of(&mut python, home.path())).unwrap();
    assert_eq!(results.len(), templates.len());
    let text = |result: &Value, key| result[key].as_str().map(String::from);
    results.iter().map(|it| text(it, "text").ok_or_else(|| text(it, "error").unwrap())).collect()
}

/// Runs the real `template` module on each of a role's templates. Returns their names and output.
pub(crate) fn with_playbook(role: &Path) -> Vec<(String, String)> {
    let home = tempfile::tempdir().unwrap();
    let out = home.path().join("out");
    fs::create_dir(&out).unwrap();
    let play = json!([{
        "hosts": "web1",
        "gather_facts": false,
        "vars_files": [role.join("defaults.yaml")],
        "tasks": [{
            "template": {"src": "{{ item }}", "dest": out.join("{{ item | basename }}")},
            "with_fileglob": role.join("templates/*.j2"),
        }],
    }]);
    fs::write(home.path().join("play.yaml"), play.to_string()).unwrap();
    let mut playbook = Command::new("ansible-playbook");
    playbook.args(["--connection=local", "--inventory=web1,", "play.yaml"]);
    stdout_of(playbook.current_dir(home.path()), home.path());
    let files = fs::read_dir(out).unwrap().map(Result::unwrap);
    files
        .map(|it| (it.file_name().into_string().unwrap(), fs::read_to_string(it.path()).unwrap()))
        .collect()
}

pub(crate) fn with_datum(variables: &Path, templates: &[String]) -> Vec<Outcome> {
    let render = |template: &String| {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("main.j2"), template).unwrap();
        load(directory.path(), variables, "main.j2")
    };
    templates.par_iter().map(render).collect()
}

pub(crate) fn file_with_datum(role: &Path, name: &str) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let mut copy = Command::new("cp");
    stdout_of(copy.arg("-r").arg(role.join("templates")).arg(directory.path()), directory.path());
    load(directory.path(), &role.join("defaults.yaml"), &format!("templates/{name}"))
}

/// Pastes the variables under `computed`, as a user would paste a role's defaults.
fn load(directory: &Path, variables: &Path, template: &str) -> Outcome {
    let variables = fs::read_to_string(variables).unwrap().replace('\n', "\n  ");
    let site = format!(
        "datum: v1alpha1\ntype: File\nname: f\ndesired: {{path: /f, template: {template}}}\n---\n\
         datum: v1alpha1\ntype: Layer\nname: role\njinja: ansible\ncomputed:\n  {variables}"
    );
    fs::write(directory.join("site.yaml"), site).unwrap();
    let manifest = datum_manifests::load(directory, &Options::new("web1"));
    let manifest = manifest.map_err(|errors| {
        let first = &errors.shown()[0];
        format!("{} ({})", first.message(), first.help().unwrap_or_default())
    })?;
    let mut bytes = Vec::new();
    manifest.resources()[0].desired.content().unwrap().write_to(&mut bytes).unwrap();
    Ok(String::from_utf8(bytes).unwrap())
}
