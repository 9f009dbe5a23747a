//! Small helpers for paths and private directories, which most parts of the agent need.

use std::path::{Component, Path, PathBuf};

use datum_providers::{Failure, selinux};

/// Makes a directory and its missing parents, all of which only their owner may enter.
pub(crate) fn create_private(path: &Path) -> Result<(), Failure> {
    selinux::create_directories(path, 0o700)
        .map_err(|error| Failure::io_at("create the directory", path, error))
}

/// Makes a directory for copies of manifests, which may be sensitive. By default everyone could
/// read it.
pub(crate) fn private_temporary_directory() -> Result<tempfile::TempDir, Failure> {
    let only_us = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    (tempfile::Builder::new().permissions(only_us).tempdir())
        .map_err(|error| Failure::io("make a temporary directory", error))
}

/// Lists the names that a path takes as its symlinks are resolved, starting with its real name.
pub(crate) fn names_of(path: &Path) -> Vec<PathBuf> {
    let resolved_up_to = |link: &Path| {
        let name = real_path(link).join(path.strip_prefix(link).ok()?);
        Some(name.components().collect())
    };
    let links = Vec::from_iter(path.ancestors().filter(|ancestor| ancestor.is_symlink()));
    let is_plain = path.is_absolute() && !path.components().any(|it| it == Component::ParentDir);
    let real =
        if is_plain && links.is_empty() { path.components().collect() } else { real_path(path) };
    [real, path.into()].into_iter().chain(links.into_iter().filter_map(resolved_up_to)).collect()
}

/// Resolves the symlinks in a path, as far as the path exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    let resolved =
        |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into()).components().collect()
}

/// Reads a file. A plain open would wait for ever if a named pipe had taken the file's place.
pub(crate) fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;
    let mut file =
        std::fs::File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map(|_| bytes)
}
