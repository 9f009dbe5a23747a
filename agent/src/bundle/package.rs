//! Runs dpkg-deb or rpmbuild on a staged tree. The same tree always gives the same bytes.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use datum_manifests::AGENT_PACKAGE;
use datum_providers::{Failure, command};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{BundleRequest, DIRECTORY};

/// Every file in a bundle gets this time, the start of 2000, so that builds are reproducible.
const EPOCH: u64 = 946_684_800;
const TIMEOUT: Duration = Duration::from_secs(3600);
const SUMMARY: &str = "Manifests for the datum configuration agent";

/// This script enables the agent. The agent's own .rpm follows the host's presets, but whoever
/// installs a bundle wants that bundle enforced.
const ENABLE_AGENT: &str = r#"if [ "$1" -eq 1 ] && command -v systemctl >/dev/null; then
  systemctl enable datum.service || :
  if [ -d /run/systemd/system ]; then systemctl start --no-block datum.service || :; fi
fi"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum PackageFormat {
    Deb,
    Rpm,
}

/// rpmbuild expands macros in its paths and passes them to a shell, so the path must be plain.
pub(super) fn work_directory() -> Result<TempDir, Failure> {
    let work = crate::paths::private_temporary_directory()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    if !work.path().to_string_lossy().chars().all(is_plain) {
        return Err(Failure::new(format!("can't build a package in {}", work.path().display()))
            .help("set TMPDIR to a path of letters, digits and / . _ -"));
    }
    Ok(work)
}

/// Builds the package in `work` and returns its path. `home` is the bundle's own directory in
/// `tree`.
pub(super) fn build(
    request: &BundleRequest<'_>,
    work: &Path,
    tree: &Path,
    home: &Path,
) -> Result<PathBuf, Failure> {
    let failed = |error| Failure::io_at("write to", work, error);
    let (name, version) = (&request.name.0, &request.version.0);
    let (program, package, recipe, text) = match request.format {
        PackageFormat::Deb => (
            "dpkg-deb",
            format!("{name}_{version}_all.deb"),
            tree.join("DEBIAN/control"),
            control(request),
        ),
        PackageFormat::Rpm => {
            let (version, release) = request.version.split();
            (
                "rpmbuild",
                format!("{name}-{version}-{release}.noarch.rpm"),
                work.join("spec"),
                spec(request, tree),
            )
        }
    };
    if command::locate(program).is_none() {
        let help = "install dpkg for a .deb; for an .rpm, rpm on Debian or rpm-build on Red Hat";
        return Err(Failure::new(format!("{program} is not installed")).help(help));
    }
    fs::create_dir_all(recipe.parent().unwrap_or(work))
        .and_then(|()| fs::write(&recipe, text))
        .map_err(failed)?;
    normalize(tree, home).map_err(failed)?;

    let (mut command, package) = (command::program(program), work.join(package));
    command.env("SOURCE_DATE_EPOCH", EPOCH.to_string()).env("HOME", work).stdout(Stdio::piped());
    match request.format {
        PackageFormat::Deb => {
            command.args(["--root-owner-group", "-Zgzip", "--build"]).args([tree, &package])
        }
        PackageFormat::Rpm => {
            for directory in ["_topdir", "_rpmdir", "_tmppath", "_dbpath"] {
                command.arg("--define").arg(format!("{directory} {}", work.display()));
            }
            command.args(["--define", "_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.noarch.rpm"]);
            command.args(["--quiet", "-bb"]).arg(recipe)
        }
    };
    command::run_within(&mut command, TIMEOUT, "this machine's speed", &|| None)?.success()?;
    Ok(package)
}

/// Gives every file the same time and mode. Only root may enter the bundle's own directory, because
/// manifests may hold sensitive content.
fn normalize(tree: &Path, home: &Path) -> io::Result<()> {
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        if entry.path_is_symlink() {
            continue;
        }
        let mode = match entry.file_type().is_dir() {
            true if entry.path() == home => 0o700,
            true => 0o755,
            false if entry.path().metadata()?.permissions().mode() & 0o100 != 0 => 0o755,
            false => 0o644,
        };
        let file = File::open(entry.path())?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.set_modified(UNIX_EPOCH + Duration::from_secs(EPOCH))?;
    }
    Ok(())
}

fn control(BundleRequest { name, version, .. }: &BundleRequest<'_>) -> String {
    format!(
        "Package: {}\nVersion: {}\nArchitecture: all\nMaintainer: datum bundle <root@localhost>\n\
         Depends: {AGENT_PACKAGE}\nSection: admin\nPriority: optional\nDescription: {SUMMARY}\n",
        name.0, version.0
    )
}

/// The spec names only the bundle's directory, so no user's file name can be read as a macro.
fn spec(request: &BundleRequest<'_>, tree: &Path) -> String {
    let (name, (version, release)) = (&request.name.0, request.version.split());
    let tree = tree.display();
    format!(
        "%global __os_install_post %{{nil}}
%global __spec_install_post %{{nil}}
%global _buildhost datum
%global _binary_payload w9.gzdio
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global source_date_epoch_from_changelog 0
Name: {name}
Version: {version}
Release: {release}
Summary: {SUMMARY}
License: Unspecified
BuildArch: noarch
AutoReqProv: no
Requires: {AGENT_PACKAGE}

%description
{SUMMARY}.

%install
cp -a {tree}/. %{{buildroot}}

%post
{ENABLE_AGENT}

%files
%defattr(-,root,root,-)
{DIRECTORY}/{name}
"
    )
}
