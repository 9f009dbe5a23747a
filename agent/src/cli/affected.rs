//! `affected`: which hosts differ between two revisions, and how.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use datum_manifests::{Catalog, Digest, Manifest, Reference, ResourceChange};
use datum_providers::Failure;
use serde_json::json;

use super::Context;
use super::args::{Affected, ReviewFormat};
use super::origin::Origin;
use crate::error::{Error, Exit};
use crate::source::git::Repository;
use crate::view::{self, Difference};
use crate::{report, review};

type Digests = BTreeMap<String, Option<Digest>>;

/// The hosts of both revisions.
struct Sides {
    /// The error says why the older revision doesn't load.
    before: Result<Digests, String>,
    after: Digests,
    changes: Vec<ResourceChange>,
    /// The Hosts that have changed in a key of their own, which their digests may not show.
    changed_hosts: BTreeSet<String>,
}

impl Sides {
    fn compare(old: Result<&Catalog, String>, new: &Catalog, in_full: bool) -> Result<Self, Error> {
        Ok(match old {
            Ok(old) => {
                let found = new.compare(old, in_full)?;
                let before = found.before.map_err(|errors| errors.to_string());
                let own = found.changes.iter().filter(|change| change.reference.is_none());
                let changed_hosts = own.flat_map(|change| change.hosts.clone()).collect();
                Self { before, after: found.after, changes: found.changes, changed_hosts }
            }
            Err(error) => Self {
                before: Err(error),
                after: new.digests()?,
                changes: Vec::new(),
                changed_hosts: BTreeSet::new(),
            },
        })
    }

    fn keep_only(&mut self, host: &str) {
        for side in self.before.iter_mut().chain([&mut self.after]) {
            side.retain(|name, _| name == host);
        }
        self.changes.retain_mut(|change| {
            change.hosts.retain(|name| name == host);
            !change.hosts.is_empty()
        });
    }

    fn names(&self) -> BTreeSet<&String> {
        self.before.iter().flat_map(Digests::keys).chain(self.after.keys()).collect()
    }

    fn difference(&self, name: &str) -> Option<Difference> {
        let before = self.before.as_ref().map_or(Some(None), |all| all.get(name).copied());
        let after = self.after.get(name).copied();
        let change = match (before, after) {
            (_, Some(None)) => "fails",
            (None, _) => "added",
            (_, None) => "removed",
            (then, now) if then != now => "changed",
            _ if self.changed_hosts.contains(name) => "changed",
            _ => return None,
        };
        let digests = Some([before.flatten(), after.flatten()]);
        Some(Difference { name: name.into(), change, digests })
    }

    /// A branch that is broken must not make the check of its own fix fail, so this is no error.
    fn warning_about(&self, from: &str) -> Option<String> {
        match &self.before {
            Err(error) => Some(format!(
                "the manifests at {from} don't load, so every host counts as changed: {error}"
            )),
            Ok(before) => {
                let failing = before.iter().filter(|(_, digest)| digest.is_none());
                let names = Vec::from_iter(failing.map(|(name, _)| name.as_str()));
                let shown = report::first_few(&names);
                (!names.is_empty())
                    .then(|| format!("{shown} can't be resolved at {from}, so there is no diff"))
            }
        }
    }
}

pub(super) fn affected(
    context: &Context,
    args: &Affected,
    only: Option<&str>,
) -> Result<Exit, Error> {
    if args.show_resources && only.is_none() {
        return Err(Failure::new("`--show-resources` is for one host")
            .help("name it with `--host`")
            .into());
    }
    let path = args.path().map_or(Path::new("."), PathBuf::as_path);
    let side = |revision: &str| Origin::at_revision(context, args.path(), revision, &args.vars);
    let to = match args.worktree {
        true => Origin::at_path(context, path, &args.vars)?,
        false => side(&args.to)?,
    };
    let directory = datum_manifests::directory_and_file(path).0;
    let repository = Repository::around(directory, context.settings.git.fetch_timeout);
    // A revision that doesn't exist is a wrong command line, unlike a revision that doesn't load.
    let from = repository.commit(&args.from)?;
    let older = side(&args.from).and_then(|origin| Ok((origin.catalog()?, origin)));
    let (old, new) = (older.as_ref().map(|(catalog, _)| catalog), to.catalog()?);
    let mut sides = Sides::compare(old.map_err(Error::to_string), &new, args.diff)?;
    let old = old.ok();
    let sampled = context.note_samples(&Vec::from_iter(old.into_iter().chain([&new])));
    if let Some(name) = only {
        sides.keep_only(name);
        if sides.names().is_empty() {
            let failure = Failure::new(format!("neither revision has a Host named {name}"));
            return Err(failure
                .help("for a member of a pool, specify the name of the pool's Host")
                .into());
        }
    }
    let mut warnings = Vec::from_iter(sides.warning_about(&args.from));
    if to.revision.as_ref().is_some_and(|it| repository.has_changes_since(it)) {
        warnings.push("there are uncommitted changes, which only `--worktree` includes".into());
    }

    let total = sides.names().len();
    let hosts = Vec::from_iter(sides.names().iter().filter_map(|name| sides.difference(name)));
    let resources = match only.filter(|_| args.show_resources) {
        // A host has no resources in a revision that lacks it, or in an older revision where it
        // fails.
        Some(name) => changed_resources(
            old.and_then(|old| old.manifest().ok()),
            manifest_if_declared(&new, name)?,
        ),
        None => Vec::new(),
    };
    let left_behind = review::left_behind(&sides.changes);
    let groups = if args.diff { review::groups(sides.changes) } else { Vec::new() };
    let failing: Vec<_> =
        hosts.iter().filter(|it| it.change == "fails").map(|it| it.name.as_str()).collect();
    let newer = if args.worktree { "the work tree" } else { &args.to };
    let error = (!failing.is_empty())
        .then(|| format!("{} can't be resolved at {newer}", report::first_few(&failing)));
    let exit = if error.is_some() { Exit::Failed } else { Exit::Done };
    if context.json {
        view::json(&json!({
            "format": 1,
            "error": error,
            "warnings": warnings,
            "from": from,
            "to": to.revision,
            "total": total,
            "sampledFacts": sampled,
            "hosts": Vec::from_iter(hosts.iter().map(|it| it.json("host"))),
            "resources": Vec::from_iter(resources.iter().map(|it| it.json("ref"))),
            "groups": groups,
            "leftBehind": left_behind,
        }))?;
        return Ok(exit);
    }
    let shown = view::Affected {
        total,
        hosts: &hosts,
        resources: &resources,
        groups: &groups,
        left_behind: &left_behind,
        warnings: &warnings,
    };
    view::warn(&warnings);
    view::out(&match args.format {
        ReviewFormat::Text => shown.text(),
        ReviewFormat::Markdown => shown.markdown(),
    })?;
    Ok(exit)
}

fn manifest_if_declared(catalog: &Catalog, name: &str) -> Result<Option<Manifest>, Error> {
    Ok(catalog
        .hosts()
        .is_none_or(|hosts| hosts.contains(&name))
        .then(|| catalog.manifest())
        .transpose()?)
}

fn changed_resources(old: Option<Manifest>, new: Option<Manifest>) -> Vec<Difference> {
    let [before, after] = [&old, &new].map(|manifest| {
        BTreeMap::from_iter(manifest.iter().flat_map(Manifest::render).map(|it| (it.reference, it)))
    });
    let references: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let difference = |reference: &&Reference| {
        let change = match (before.get(reference), after.get(reference)) {
            (None, _) => "added",
            (_, None) => "removed",
            (Some(then), Some(now)) if then.differs_from(now) => "changed",
            _ => return None,
        };
        Some(Difference { name: reference.to_string(), change, digests: None })
    };
    references.into_iter().filter_map(difference).collect()
}
