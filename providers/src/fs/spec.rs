//! One description of a path for every type that manages one, and how such a path is observed.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use datum_manifests::{
    Account, AnyMode, Check, Content, Desired, Digest, Directory, Mode, Part, Resource, SecretName,
    SymbolicMode, Target, Value,
};
use nix::sys::stat::FileStat;

use super::path::entry::{self, FileType, OpenEntry};
use super::path::walk::{Parent, Walker};
use super::sensitive::Secrecy;
use super::sensitive::SensitivePaths;
use crate::deadline::Reporting;
use crate::failure::Failure;
use crate::names::{Names, Table};
use crate::options::Options;
use crate::provider::Observation;
use crate::secret::Secret;

/// A file that is larger than this, and than its declared content, differs without being read.
const LARGEST_ALWAYS_HASHED: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(super) struct PathSpec<'a> {
    pub(super) path: &'a Path,
    pub(super) file_type: FileType,
    pub(super) absent: bool,
    pub(super) owner: Option<&'a Account>,
    pub(super) group: Option<&'a Account>,
    pub(super) mode: Option<Mode>,
    pub(super) symbolic_mode: Option<&'a SymbolicMode>,
    pub(super) parents: bool,
    pub(super) if_exists: bool,
    pub(super) content: Option<&'a Content>,
    pub(super) link_to: Option<&'a str>,
    /// Whether the manifest makes the content sensitive. Earlier passes may have done so too.
    pub(super) sensitive: bool,
    /// Whether an encrypted secret is in `content`, which has been joined and no longer names it.
    pub(super) holds_decrypted: bool,
    pub(super) validate: Option<Check<'a>>,
    pub(super) purge: bool,
    /// Whether the resource manages only a part of the file.
    is_shared: bool,
    allow_privileged: bool,
    pub(super) replace: bool,
}

/// Where a declared path leads on this host.
pub(super) struct Location {
    pub(super) parent: Parent,
    pub(super) real_path: PathBuf,
    pub(super) stat: Option<FileStat>,
}

impl<'a> PathSpec<'a> {
    /// Describes a path that should exist, with nothing else declared about it.
    pub(super) fn plain(path: &'a Path, file_type: FileType) -> Self {
        Self {
            path,
            file_type,
            absent: false,
            owner: None,
            group: None,
            mode: None,
            symbolic_mode: None,
            parents: false,
            if_exists: false,
            content: None,
            link_to: None,
            sensitive: false,
            holds_decrypted: false,
            validate: None,
            purge: false,
            is_shared: false,
            allow_privileged: false,
            replace: false,
        }
    }

    pub(super) fn of(resource: &'a Resource) -> Result<Self, Failure> {
        let new = |file_type, owner: &'a Option<Account>, group: &'a Option<Account>| Self {
            absent: resource.desired.is_absent(),
            owner: owner.as_ref(),
            group: group.as_ref(),
            content: resource.desired.content(),
            ..Self::plain(Path::new(resource.target.name()), file_type)
        };
        Ok(match &*resource.desired {
            Desired::File(it) => Self {
                sensitive: it.is_sensitive(),
                validate: it.check(),
                mode: it.mode,
                symbolic_mode: it.any_mode.as_ref().and_then(AnyMode::symbolic),
                parents: it.parents,
                if_exists: it.if_exists,
                allow_privileged: it.allow_privileged,
                replace: it.replace,
                ..new(FileType::File, &it.owner, &it.group)
            },
            Desired::Directory(it) => Self {
                purge: it.purge && it.tree.is_none() && !resource.desired.is_absent(),
                mode: it.mode,
                symbolic_mode: it.any_mode.as_ref().and_then(AnyMode::symbolic),
                parents: it.parents,
                if_exists: it.if_exists,
                allow_privileged: it.allow_privileged,
                ..new(FileType::Directory, &it.owner, &it.group)
            },
            Desired::Archive(it) => Self {
                mode: it.mode.as_ref().filter(|it| it.symbolic().is_none()).map(AnyMode::added),
                symbolic_mode: it.mode.as_ref().and_then(AnyMode::symbolic),
                parents: it.parents,
                allow_privileged: it.allow_privileged,
                ..new(FileType::Directory, &it.owner, &it.group)
            },
            Desired::Block(it) => Self {
                path: it.path.as_path(),
                sensitive: resource.desired.content().is_some_and(|it| it.secret_parts().is_some()),
                validate: it.check(),
                is_shared: true,
                ..new(FileType::File, &None, &None)
            },
            Desired::Setting(it) => Self {
                path: it.path.as_path(),
                validate: it.check(),
                is_shared: true,
                ..new(FileType::File, &None, &None)
            },
            Desired::Symlink(it) => Self {
                link_to: it.target.as_deref(),
                parents: it.parents,
                replace: it.replace,
                ..new(FileType::Symlink, &it.owner, &it.group)
            },
            _ => return Err(Failure::new("this is not a path")),
        })
    }

    /// Returns the declared mode, for a path that has the mode `old` now.
    pub(super) fn mode_for(&self, old: Option<u32>) -> Option<Mode> {
        let is_directory = self.file_type == FileType::Directory;
        let usual = if is_directory {
            0o755
        } else if self.sensitive {
            0o600
        } else {
            0o644
        };
        let changed =
            |it: &SymbolicMode| Mode::from_bits(it.apply(old.unwrap_or(usual), is_directory));
        self.mode.or(self.symbolic_mode.map(changed))
    }

    pub(super) fn name(&self) -> &'a OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub(super) fn directory(&self) -> &'a Path {
        self.path.parent().unwrap_or(self.path)
    }

    pub(super) fn failed(&self, verb: &str, error: impl Into<io::Error>) -> Failure {
        Failure::io_at(verb, self.path, error)
    }

    pub(super) fn changed_meanwhile(&self) -> Failure {
        Failure::new(format!("something else wrote to {} at the same moment", self.path.display()))
            .help("datum did not change the file; run datum again")
    }

    /// Resolves the path, and fails if it leads to something that this resource may not touch.
    pub(super) fn locate(
        &self,
        walker: &mut Walker,
        options: &Options,
    ) -> Result<Location, Failure> {
        let parent = walker.open(self.directory())?;
        let real_path = parent.path().join(self.name());
        if real_path.as_os_str() != self.path.as_os_str() {
            self.check_again_at(&real_path, options)?;
        }
        let stat = match &parent {
            Parent::Open(directory) => {
                entry::stat(directory, self.name()).map_err(|it| self.failed("look at", it))?
            }
            Parent::Missing { .. } => None,
        };
        stat.as_ref().map_or(Ok(()), |stat| self.check_type(FileType::of(stat)))?;
        Ok(Location { parent, real_path, stat })
    }

    /// Repeats the loader's checks on the path with its symlinks resolved.
    fn check_again_at(&self, real_path: &Path, options: &Options) -> Result<(), Failure> {
        let leads = format!("{} leads to {}", self.path.display(), real_path.display());
        let displaces = self.absent || self.file_type != FileType::Directory;
        if let Some(harm) = options.protection.harm_at(real_path, displaces) {
            return Err(Failure::new(format!("{leads}, so this would {harm}"))
                .help("a manifest may not disable the agent or change what it trusts")
                .because_of("trust-anchor"));
        }
        if self.purge && !self.allow_privileged && Directory::is_vital(real_path) {
            return Err(Failure::new(format!(
                "{leads}, so purging it would remove files that the host needs"
            ))
            .help("if that is intended, add `allowPrivileged: true`"));
        }
        match self.mode_for(Some(0)).and_then(|mode| mode.privilege(real_path)) {
            Some(why) if !self.absent && !self.allow_privileged => {
                Err(Failure::new(format!("{leads}, so its mode {why}"))
                    .help("if that is intended, add `allowPrivileged: true`")
                    .because_of("unsafe-mode"))
            }
            _ => Ok(()),
        }
    }

    fn check_type(&self, found: FileType) -> Result<(), Failure> {
        let replaceable = !self.absent
            && matches!(
                (self.file_type, found),
                (FileType::File, FileType::Symlink) | (FileType::Symlink, FileType::File)
            );
        if found == self.file_type || (replaceable && self.replace) {
            return Ok(());
        }
        let help = match found {
            _ if self.is_shared => "name the regular file that holds the lines",
            _ if replaceable => "add `replace: true` to take its place, or move it away",
            FileType::Other(_) => "move it away, or correct the path",
            _ => "declare it with its actual type (File, Directory or Symlink), or move it away",
        };
        Err(Failure::new(format!("{} is a {found}, not a {}", self.path.display(), self.file_type))
            .help(help))
    }

    pub(super) fn secret_names(&self) -> impl Iterator<Item = &'a SecretName> + use<'a> {
        self.content.and_then(Content::secret_parts).unwrap_or_default().iter().filter_map(|part| {
            match part {
                Part::Secret(name) | Part::SecretFile(name) => Some(name),
                Part::Text(_) => None,
            }
        })
    }

    /// Returns what kind of sensitive content this is, supposing that it is sensitive.
    pub(super) fn secrecy(&self, options: &Options) -> Secrecy {
        match self.holds_decrypted || self.secret_names().any(|name| options.encrypted.has(name)) {
            true => Secrecy::Decrypted,
            false => Secrecy::Sensitive,
        }
    }

    /// Returns the content with its secrets filled in, or `None` if it has no secrets.
    pub(super) fn secret(&self, options: &Options) -> Result<Option<Secret>, Failure> {
        self.content
            .filter(|content| content.secret_parts().is_some())
            .map(|content| Secret::assemble(&options.secret_store(), content))
            .transpose()
    }

    pub(super) fn observe(
        &self,
        walker: &mut Walker,
        names: &Names,
        options: &Options,
        remembered: &SensitivePaths,
    ) -> Result<Observation, Failure> {
        let (location, secret) = (self.locate(walker, options)?, self.secret(options)?);
        let conceal = |value| match (value, self.content) {
            (Value::Content(held), Some(content))
                if self.sensitive || remembered.holds(&location.real_path) =>
            {
                let as_declared =
                    secret.as_ref().map_or(held == content.digest(), |it| it.has_digest(held));
                Value::Sensitive { as_declared }
            }
            (_, Some(_)) if self.sensitive || remembered.holds(&location.real_path) => {
                Value::Sensitive { as_declared: false }
            }
            (value, _) => value,
        };
        let mut observation = match (&location.parent, location.stat) {
            (Parent::Open(_), Some(stat)) if FileType::of(&stat) != self.file_type => {
                Observation::present().with("state", Value::text(FileType::of(&stat).state()))
            }
            (Parent::Open(directory), Some(mut stat)) => {
                let mut observation = Observation::present();
                observation.fields.reserve_exact(4);
                if self.content.is_some() || self.file_type == FileType::Symlink {
                    let mut read = || -> io::Result<_> {
                        let found = OpenEntry::open(directory, self.name(), self.file_type)?;
                        if self.sensitive {
                            super::path::metadata::observe_acl(&found.file, &mut observation);
                        }
                        Ok((self.body(&found, secret.as_ref(), options)?, found.stat))
                    };
                    let ((field, value), opened) =
                        read().map_err(|error| self.failed("read", error))?;
                    observation.fields.push((field, conceal(value)));
                    stat = opened;
                }
                let declared = |account: Option<&'a Account>| account.filter(|_| !self.absent);
                observation.fields.extend([
                    ("owner", names.spell(Table::Users, stat.st_uid, declared(self.owner))?),
                    ("group", names.spell(Table::Groups, stat.st_gid, declared(self.group))?),
                ]);
                if self.file_type != FileType::Symlink {
                    if secret.is_some() && self.mode.is_none() && stat.st_mode & 0o004 != 0 {
                        observation.warnings.push(
                            "everyone can read it, and it holds a secret; declare its `mode`"
                                .into(),
                        );
                    }
                    let held = Mode::from_bits(stat.st_mode);
                    let met = self
                        .symbolic_mode
                        .filter(|_| self.mode_for(Some(held.bits())) == Some(held));
                    observation
                        .fields
                        .push(("mode", met.map_or_else(|| Value::text(held), Value::text)));
                }
                observation
            }
            _ => Observation { is_exempt: self.if_exists, ..Observation::absent() },
        };
        if location.real_path.as_os_str() != self.path.as_os_str() {
            observation.identity = Some(Target::Path(location.real_path.to_string_lossy().into()));
        }
        Ok(observation)
    }

    /// The field that says what a file holds, or where a symlink leads.
    fn body(
        &self,
        found: &OpenEntry,
        secret: Option<&Secret>,
        options: &Options,
    ) -> io::Result<(&'static str, Value)> {
        if found.file_type() == FileType::Symlink {
            return Ok(("target", Value::text(found.link_target()?.display())));
        }
        let size = found.size();
        let declared_size = match (secret, self.content) {
            (Some(secret), _) => Some(secret.bytes().len() as u64),
            (None, content) => content.filter(|it| it.fetch().is_none()).map(Content::size),
        };
        let largest = declared_size.unwrap_or(options.largest_download).max(LARGEST_ALWAYS_HASHED);
        if size <= largest {
            let (held, fetch) = (digest(found, largest)?, self.content.and_then(Content::fetch));
            let held =
                fetch.map_or(held, |it| super::write::download::as_declared(it, held, options));
            return Ok(("content", Value::Content(held)));
        }
        if declared_size.is_some() {
            return Ok(("content", Value::text(format!("{size} bytes"))));
        }
        // Only the digest of a download is declared, so this file could still be the right one.
        Err(io::Error::other(format!(
            "it has {}, and `source.maxSourceSize` allows {}",
            ByteSize(size),
            ByteSize(options.largest_download)
        )))
    }
}

/// Reads at most one byte past `limit`, since a file may grow as fast as it is read.
pub(super) fn digest(found: &OpenEntry, limit: u64) -> io::Result<Digest> {
    // Most files are small, and take one read and no large buffer.
    let mut start = [0; 4096];
    let read = (&found.file).read(&mut start)?;
    if read < start.len() && read as u64 == found.size() {
        return Ok(Digest::of(&start[..read]));
    }
    let whole = start[..read].chain(Reporting(&found.file)).take(limit.saturating_add(1));
    Ok(Digest::copy(whole, io::sink())?.0)
}
