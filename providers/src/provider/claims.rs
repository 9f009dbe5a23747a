//! Works out what to watch from a resource's claims.

use std::path::{Path, PathBuf};

use datum_manifests::{Claim, Extent, Resource, Target};

use super::Watch;
use crate::mounts::Mounts;

/// The most directories that are watched in one tree. The next full pass finds drift in the others.
const MAX_WATCHED_DIRECTORIES: usize = 4096;

/// Returns a watch for each claimed path. `real` is the target with its symlinks resolved.
pub(super) fn watches(resource: &Resource, real: &Target) -> Vec<Watch> {
    let mut watches = Vec::new();
    for claim in resource.claims() {
        let Claim::Path(declared, extent) = claim else { continue };
        let is_target = path_of(&resource.target) == Some(&*declared);
        let real = path_of(real).filter(|_| is_target).unwrap_or(&declared);
        if extent == Extent::Entries {
            watches.push(Watch::Entries(real.into()));
            continue;
        }
        watches.push(Watch::Path((&*declared).into()));
        watches.extend((real != declared).then(|| Watch::Path(real.into())));
        if extent == Extent::Tree {
            watches.extend(directories_in(Path::new(real)).into_iter().map(Watch::Entries));
        }
    }
    watches
}

fn path_of(target: &Target) -> Option<&str> {
    match target {
        Target::Path(path) => Some(path),
        Target::Block(name) => name.rsplit_once('#').map(|(path, _)| path),
        _ => None,
    }
}

/// Lists `root` and the directories below it, nearest first. It follows no symlink below `root`,
/// and reads no remote filesystem, because that could hang.
fn directories_in(root: &Path) -> Vec<PathBuf> {
    let (mounts, mut found, mut next) = (Mounts::current(), vec![root.to_owned()], 0);
    while let Some(directory) = found.get(next).cloned() {
        next += 1;
        if mounts.holding(&directory).is_none() {
            let entries = directory.read_dir().into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            let room = MAX_WATCHED_DIRECTORIES - found.len();
            found.extend(inner.take(room).map(|entry| entry.path()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use datum_manifests::{CustomField, CustomKind, Kind};

    use super::*;
    use crate::{
        ApplyContext, Change, Failure, Forecast, Observation, Outcome, Provider, Providers, Reach,
    };

    /// This provider offers no optional ability.
    struct Plain;

    impl Provider for Plain {
        fn name(&self) -> &'static str {
            "plain"
        }

        fn reach(&self) -> Reach {
            Reach::Target
        }

        fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
            vec![Ok(Observation::absent()); resources.len()]
        }

        fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
            vec![Forecast::default(); changes.len()]
        }

        fn apply(&self, changes: &[Change<'_>], _: &dyn ApplyContext) -> Vec<Outcome> {
            vec![Ok(Vec::new()); changes.len()]
        }
    }

    #[test]
    fn a_custom_kind_gets_a_provider_and_watches_from_its_claims() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        std::os::unix::fs::symlink("/etc", root.join("link")).unwrap();
        let mut field = CustomField::new("root", "");
        field.claim = Some(Extent::Tree);
        let kind = CustomKind::declare("Site", "", &[field]).unwrap();
        let site = Resource::custom(kind, "shop", serde_json::json!({"root": root})).unwrap();

        let mut providers = Providers::default();
        providers.add(&[Kind::Custom(kind)], Ok(Box::new(Plain)));
        assert_eq!(
            providers.get(site.reference.kind()).unwrap().watches(&site, &site.target),
            [
                Watch::Path(root.into()),
                Watch::Entries(root.into()),
                Watch::Entries(root.join("a")),
                Watch::Entries(root.join("a/b"))
            ]
        );
    }
}
