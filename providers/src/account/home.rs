//! A user's home and ssh keys.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use datum_manifests::{AuthorizedKeys, Desired, Kind, Target, User, Value, Want};
use nix::unistd;
use serde::{Deserialize, Serialize};

use super::local::{self, Local};
use super::{Job, Names, Shadow, names};
use crate::failure::{Failure, Until};
use crate::fs::{FoundKeys, Home};
use crate::provider::{ApplyContext, Change, Observation, Outcome};
use crate::record::{self, Format, Found};

/// The users whose keys datum manages. An absent user's document need not name them.
#[derive(Default, Serialize, Deserialize)]
struct KeyHolders {
    format: Format,
    users: BTreeSet<String>,
}

impl Shadow<'_> {
    fn home<'h>(&'h self, user: &'h unistd::User) -> Home<'h> {
        Home { files: &self.files, path: &user.dir, uid: user.uid.as_raw(), gid: user.gid.as_raw() }
    }

    fn holders_path(&self) -> PathBuf {
        self.options.state.join("key-holders.json")
    }

    fn key_holders(&self) -> Result<KeyHolders, Failure> {
        Ok(match record::read(&self.holders_path())? {
            Found::Record(holders) => holders,
            Found::Nothing | Found::Corrupt(_) => KeyHolders::default(),
        })
    }

    /// Follows the manifest. A user whom it doesn't mention, or has absent, stays as recorded.
    pub(super) fn remember_key_holders(&self) -> Result<(), Failure> {
        let declared = self.manifest.of_type(Kind::User);
        let present = declared.filter(|it| !it.is_only_observed && !it.desired.is_absent());
        let mut users = present
            .filter_map(|resource| match &*resource.desired {
                Desired::User(user) => {
                    Some((resource.target.name(), user.authorized_keys.is_some()))
                }
                _ => None,
            })
            .peekable();
        if users.peek().is_none() {
            return Ok(());
        }
        let (mut holders, mut has_changed) = (self.key_holders()?, false);
        for (name, has_keys) in users {
            has_changed |= if has_keys {
                holders.users.insert(name.into())
            } else {
                holders.users.remove(name)
            };
        }
        if has_changed { record::write(&self.holders_path(), &holders) } else { Ok(()) }
    }

    pub(super) fn observe_home(
        &self,
        name: &str,
        desired: &User,
        names: &Names,
        observation: &mut Observation,
    ) -> Result<(), Failure> {
        if !desired.create_home && desired.authorized_keys.is_none() {
            return Ok(());
        }
        let Some(user) = names.lookups.user(name)? else { return Ok(()) };
        let home = self.home(&user);
        if desired.create_home {
            observation
                .fields
                .push(("createHome", Value::Flag(home.owner().is_ok_and(|it| it.is_some()))));
        }
        if desired.authorized_keys.is_some() {
            // The user can cause this failure, so it must not hold back a lock. It is reported once
            // the account itself has been changed.
            let keys =
                home.keys().unwrap_or_else(|it| FoundKeys { text: it.to_string(), is_safe: false });
            observation
                .fields
                .push(("authorizedKeys", Value::Set(AuthorizedKeys::describe(&keys.text))));
            let is_safe = keys.is_safe || keys.text.is_empty();
            observation.fields.push(("keysArePrivate", Value::Flag(is_safe)));
            observation.implied.push(Want::new("keysArePrivate", Value::Flag(true)));
        }
        Ok(())
    }

    /// The home as it will be once the account has been changed.
    pub(super) fn future_home(name: &str, desired: &User) -> Result<PathBuf, Failure> {
        Ok(match (&desired.home, names::user(name)?) {
            (Some(home), _) => home.as_path().into(),
            (None, Some(user)) => user.dir,
            (None, None) => local::base_of_homes().join(name),
        })
    }

    pub(super) fn check_home(
        &self,
        job: &mut Job,
        change: &Change<'_>,
        desired: &User,
    ) -> Result<(), Failure> {
        let has_keys = desired.authorized_keys.as_ref().is_some_and(|keys| !keys.text().is_empty());
        if !has_keys {
            return Ok(());
        }
        let home = Self::future_home(change.resource.target.name(), desired)?;
        let file = Target::Path(home.join(".ssh/authorized_keys").to_string_lossy().into());
        if let Some(rival) = self.manifest.find(&file) {
            let message = format!("{} manages {file} too", rival.reference);
            job.refuse(
                Failure::new(message)
                    .help("each resource would undo the other's changes; keep only one of them")
                    .always(),
            );
        }
        if !desired.create_home && !super::is_directory(&home) {
            let maker = Target::Path(home.to_string_lossy().into());
            job.refuse(
                Failure::new(format!(
                    "the home directory {maker} does not exist, so the keys can't be installed"
                ))
                .help("add `createHome: true`")
                .until(Until::AnyChanges(vec![maker]), &[]),
            );
        }
        Ok(())
    }

    /// Says what would fail [`Self::furnish`], although it doesn't stop the change to the account.
    pub(super) fn check_furnishing(&self, change: &Change<'_>) -> Result<(), Failure> {
        let is_due =
            !change.sets("home") && (change.sets("authorizedKeys") || change.sets("createHome"));
        let Some(user) =
            is_due.then(|| names::user(change.resource.target.name())).transpose()?.flatten()
        else {
            return Ok(());
        };
        self.home(&user).keys().map(drop)
    }

    /// Runs after the account has been changed, which may have given it another home.
    pub(super) fn furnish(&self, name: &str, desired: &User, pass: &dyn ApplyContext) -> Outcome {
        if !desired.create_home && desired.authorized_keys.is_none() {
            return Ok(Vec::new());
        }
        let user =
            names::user(name)?.ok_or_else(|| Failure::new(format!("there is no user {name}")))?;
        let home = self.home(&user);
        if desired.create_home && home.owner()?.is_none() {
            home.create(local::home_mode(), pass)?;
        }
        let Some(text) = desired.authorized_keys.as_ref().map(AuthorizedKeys::text) else {
            return Ok(Vec::new());
        };
        match home.keys()? {
            held if held.text == text && (held.is_safe || text.is_empty()) => Ok(Vec::new()),
            _ => home.write_keys(text, pass),
        }
    }

    /// Returns what a plan says of the removal of a home, or the reason why it has to stay.
    pub(super) fn check_removal_of_home(&self, user: &unistd::User) -> Outcome {
        let (home, path) = (self.home(user), user.dir.display());
        let help =
            "nothing was removed; leave `removeHome` out, and deal with the directory by hand";
        let real = |path: &Path| crate::mounts::Mounts::current().resolve_locally(path);
        let local = Local::default();
        let (own, mut homes) = (real(&user.dir), local.homes()?);
        match home.owner()? {
            None => Ok(Vec::new()),
            Some(owner) if owner != home.uid || owner == 0 => {
                Err(Failure::new(format!("{path} belongs to uid {owner}, not to {}", user.name))
                    .help(help))
            }
            Some(_) => match homes
                .find(|(name, other)| *name != user.name && real(other).starts_with(&own))
            {
                Some((other, _)) => {
                    Err(Failure::new(format!("{path} is shared: it holds the home of {other}"))
                        .help(help))
                }
                None => home.check_removal(),
            },
        }
    }

    /// Runs before the account goes. Afterwards, nothing would say where the home was.
    pub(super) fn vacate(
        &self,
        user: &unistd::User,
        desired: &User,
        pass: &dyn ApplyContext,
    ) -> Outcome {
        let home = self.home(user);
        if desired.remove_home {
            return if home.owner()?.is_some() { home.remove(pass) } else { Ok(Vec::new()) };
        }
        let had_keys =
            desired.authorized_keys.is_some() || self.key_holders()?.users.contains(&user.name);
        if had_keys { home.remove_keys(pass) } else { Ok(Vec::new()) }
    }
}
