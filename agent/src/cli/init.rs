//! `init` writes the smallest fleet that validates, or one of the extensions that come with datum.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use datum_manifests::printable;
use datum_providers::Failure;
use serde_json::json;

use super::Context;
use super::args::{Init, ShippedExtension};
use crate::error::{Error, Exit};

const SCHEMA: &str = "datum.schema.json";

fn document(comment: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("# {comment}\ndatum: v1alpha1\ntype: {kind}\nname: {name}\n{rest}")
}

fn files(args: &Init, host: &str) -> Vec<(String, String)> {
    let labels = if args.with_examples { "labels:\n  role: web\n" } else { "labels: {}\n" };
    let mut files: Vec<(String, String)> = vec![
        (
            "fleet.yaml".into(),
            document(
                "Marks the root. Nothing outside this directory is read.",
                "Fleet",
                &args.name,
                "# Templates named *.j2 see bare variable names and Ansible's names.\njinja: ansible\n",
            ),
        ),
        (
            format!("hosts/{host}.yaml"),
            document(
                "One for each host. Layers select hosts by their labels.",
                "Host",
                host,
                labels,
            ),
        ),
        (
            "base/layer.yaml".into(),
            document(
                "With no `match`, the resources in this directory go to every host.",
                "Layer",
                "base",
                "precedence: 0\n",
            ),
        ),
    ];
    if args.with_examples {
        let motd = "desired:\n  path: /etc/motd\n  mode: \"0644\"\n  content: |\n    {{ host }} is managed by datum.\n";
        let web = "precedence: 10\nmatch:\n  labels:\n    role: web\n";
        let web_motd = "desired:\n  content: |\n    {{ host }} is a {{ labels.role }} server, managed by datum.\n";
        files.extend([
            (
                "base/motd.yaml".into(),
                document("A resource of the base layer.", "File", "motd", motd),
            ),
            (
                "roles/web/layer.yaml".into(),
                document("A higher precedence wins, field by field.", "Layer", "web", web),
            ),
            (
                "roles/web/motd.yaml".into(),
                document(
                    "Only the content changes; the rest comes from the base.",
                    "File",
                    "motd",
                    web_motd,
                ),
            ),
        ]);
    }
    // yaml-language-server reads this line, in any editor.
    for (name, text) in &mut files {
        let up = "../".repeat(name.matches('/').count());
        text.insert_str(0, &format!("# yaml-language-server: $schema={up}{SCHEMA}\n"));
    }
    files.push((SCHEMA.into(), format!("{:#}\n", datum_manifests::json_schema())));
    files
}

fn extension_files(extension: ShippedExtension) -> Vec<(String, String)> {
    macro_rules! shipped {
        ($($name:literal),*) => {
            vec![$((
                concat!("extensions/", $name).into(),
                include_str!(concat!("../../../manifests/extensions/", $name)).into(),
            )),*]
        };
    }
    match extension {
        ShippedExtension::Postgresql => shipped!("postgresql", "postgresql.yaml"),
        ShippedExtension::Mariadb => shipped!("mariadb", "mariadb.yaml"),
    }
}

pub(super) fn init(context: &Context, args: &Init) -> Result<Exit, Error> {
    let host = context
        .settings
        .host()?
        .parse()
        .map_or_else(|_| "example".into(), |crate::settings::HostName(name)| name);
    let directory = printable(&args.dir.to_string_lossy()).into_owned();
    let (files, next, if_taken) = match args.extension {
        Some(extension) => (
            extension_files(extension),
            format!("datum types {directory}"),
            "to install this version of the extension, move its old files away first",
        ),
        None => (
            files(args, &host),
            format!("datum render {directory} --host {host}"),
            "give `datum init` a new or empty directory",
        ),
    };
    let files = Vec::from_iter(files.into_iter().map(|(name, text)| (args.dir.join(name), text)));
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let failure =
            Failure::new(format!("{} already exists, so nothing was written", taken.display()));
        return Err(failure.help(if_taken).into());
    }
    for (path, text) in &files {
        let mode = if text.starts_with("#!") { 0o777 } else { 0o666 };
        let create = || File::options().write(true).create_new(true).mode(mode).open(path);
        fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| create()?.write_all(text.as_bytes()))
            .map_err(|error| Failure::io_at("write", path, error))?;
    }
    let names: Vec<_> = files.iter().map(|(path, _)| path.to_string_lossy()).collect();
    context.show(&json!({"format": 1, "error": null, "files": names}), &[], || {
        let created: String =
            names.iter().map(|name| format!("created {}\n", printable(name))).collect();
        format!("{created}\nnext: {next}\n")
    })?;
    Ok(Exit::Done)
}
