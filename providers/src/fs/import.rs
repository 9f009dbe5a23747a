//! Turns existing files, directories and symlinks into declarations, for `datum import`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use datum_manifests::{Directory, Kind, Mode, Resource, Value};

use super::Filesystem;
use crate::failure::Failure;
use crate::import::{Attachment, Draft};
use crate::provider::Provider;

const LARGEST: u64 = 256 << 20;
const HASHES: [&str; 5] =
    ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd"];

/// A file in a directory that others can't enter is as private as one that they can't read.
fn others_can_read(real: &Path) -> bool {
    let allows = |path: &Path, bit| path.metadata().is_ok_and(|it| it.mode() & bit != 0);
    allows(real, 0o004) && real.ancestors().skip(1).all(|directory| allows(directory, 0o001))
}

impl Filesystem<'_> {
    pub(super) fn import_path(
        &self,
        probe: &Resource,
        draft: &mut Draft,
        is_named: bool,
    ) -> Result<(), Failure> {
        let (path, kind) = (Path::new(probe.target.name()), probe.reference.kind());
        if matches!(kind, Kind::Block | Kind::Setting) {
            return Err(Failure::new(format!(
                "datum can't tell which lines of the file belong to the {kind}"
            ))
            .help("write its document by hand"));
        }
        if kind == Kind::Archive {
            return Err(Failure::new("a directory doesn't say which archive it came from")
                .help("write its document by hand"));
        }
        if let Some(harm) = self.options.protection.harm_at(path, kind != Kind::Directory) {
            return Err(Failure::new(format!("a manifest may not {harm}")));
        }
        let mode = draft.get("mode").and_then(|mode| mode.to_string().parse::<Mode>().ok());
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        if mode.is_some_and(|mode| mode.privilege(path).or(mode.privilege(&real)).is_some()) {
            draft.fields.push(("allowPrivileged", Value::Flag(true)));
            draft.notes.push("its mode needs `allowPrivileged`".into());
        }
        if kind == Kind::Directory
            && !Directory::is_vital(path)
            && path.read_dir().is_ok_and(|mut it| it.next().is_some())
        {
            draft.notes.push(
                "only the directory itself is imported; to import its contents, specify their \
                 paths too"
                    .into(),
            );
        }
        if kind != Kind::File {
            return Ok(());
        }
        let is_private = !others_can_read(&real);
        if HASHES.iter().any(|it| real == Path::new(it)) {
            return Err(
                Failure::new("it holds password hashes").help("give each User a `passwordRef`")
            );
        }
        if is_private && !is_named {
            return Err(Failure::new("other users can't read it")
                .help("to import it anyway, specify its path"));
        }
        let bytes = self.content(probe, LARGEST).ok_or_else(|| {
            Failure::new(
                "it contains one of datum's secrets, is over 256 MiB, or can't be read by this \
                 user",
            )
        })?;
        if is_private {
            draft.fields.push(("sensitive", Value::Flag(true)));
            draft.notes.push("other users can't read it, and importing puts its content in the manifests; consider a secret".into());
        }
        let path = format!("files{}", probe.target.name());
        draft.content = Some(Attachment { field: "source", path, bytes, is_private });
        Ok(())
    }
}
