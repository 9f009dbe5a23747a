//! Changes an existing tree entry by entry. Each entry is written and backed up as a File would be.

use std::collections::{BTreeSet, HashMap, HashSet};

use datum_manifests::{Content, Mode};

use super::Tree;
use super::compare::{Difference, Need};
use super::listing::Body;
use crate::failure::{Failure, Obstacle, Until};
use crate::fs::path::entry::FileType;
use crate::fs::spec::PathSpec;
use crate::fs::write::action::Request;
use crate::fs::{Filesystem, about, write};
use crate::provider::{ApplyContext, Outcome};

/// The content of files, by their positions in the source.
pub(super) type Contents = HashMap<usize, Content>;

/// Returns the positions of the files whose content is needed.
pub(super) fn needed(differences: &[Difference]) -> BTreeSet<usize> {
    let written = differences.iter().filter(|it| matches!(it.need, Need::Write(_)));
    written.filter_map(|it| it.member()?.position()).collect()
}

fn removal(difference: &Difference) -> Request<'_> {
    let file_type = difference.found_type().unwrap_or(FileType::File);
    let based_on = difference.found.filter(|_| file_type != FileType::Directory);
    Request { based_on, ..Request::removal(&difference.path, file_type) }
}

impl Tree<'_> {
    fn request<'r>(&'r self, difference: &'r Difference, contents: &'r Contents) -> Request<'r> {
        let Some(member) = difference.member() else { return removal(difference) };
        let old = difference.found.filter(|it| FileType::of(it) == member.file_type());
        // New content must not inherit a privilege that someone has given to the old.
        let kept_bits = if member.is_directory() || matches!(difference.need, Need::Adjust(_)) {
            0o7777
        } else {
            0o777
        };
        let mut spec = PathSpec::plain(&difference.path, member.file_type());
        (spec.owner, spec.group, spec.replace) = (self.spec.owner, self.spec.group, true);
        spec.mode =
            Some(Mode::from_bits(self.mode_of(member, old.map(|it| it.st_mode & kept_bits))));
        spec.content = member.position().and_then(|it| contents.get(&it));
        if let Body::Symlink(target) = &member.body {
            spec.link_to = Some(target);
        }
        Request { rewrite: matches!(difference.need, Need::Write(_)), ..Request::write(spec) }
    }

    /// Says what would stop any of the changes, so that none of them is made.
    pub(super) fn check(
        &self,
        files: &Filesystem<'_>,
        differences: &[Difference],
    ) -> Result<(), Obstacle> {
        let (mut planner, no_contents) = (files.planner(), Contents::new());
        let in_the_way = differences.iter().filter(|it| it.is_in_the_way()).map(|it| &*it.path);
        let in_the_way = HashSet::<_>::from_iter(in_the_way);
        for difference in differences {
            let displaces = !difference.member().is_some_and(|it| it.is_directory());
            protect_agent(files, &difference.path, displaces)?;
            if self.spares_links
                && difference.is_in_the_way()
                && difference.found_type() == Some(FileType::Symlink)
            {
                let message = format!(
                    "{} is a symlink of the system, and the tree has a directory there",
                    difference.path.display()
                );
                return Err(Failure::new(message).help("`exclude` it, or choose another `path`; `allowPrivileged: true` replaces the link").always());
            }
            if difference.path.ancestors().any(|it| in_the_way.contains(it)) {
                continue;
            }
            let obstacles = planner.plan(self.request(difference, &no_contents)).err();
            // The tree's own changes lift the other obstacles, such as a missing directory.
            let mut firm =
                obstacles.into_iter().flatten().filter(|it| matches!(it.until, Until::Never));
            firm.next().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Old entries go last, so that a program never misses a file of the version that it has read.
    pub(super) fn change(
        &self,
        files: &Filesystem<'_>,
        differences: &[Difference],
        contents: &Contents,
        pass: &dyn ApplyContext,
    ) -> Outcome {
        let in_the_way = Vec::from_iter(differences.iter().filter(|it| it.is_in_the_way()));
        let paths = HashSet::<_>::from_iter(in_the_way.iter().map(|it| &*it.path));
        let (written, removed): (Vec<_>, Vec<_>) =
            differences.iter().partition(|it| it.member().is_some());
        let (mut first, last): (Vec<_>, Vec<_>) =
            removed.into_iter().partition(|it| it.path.ancestors().any(|it| paths.contains(it)));
        first.extend(in_the_way);
        let (mut directories, others): (Vec<_>, Vec<_>) =
            written.into_iter().partition(|it| it.member().is_some_and(|it| it.is_directory()));
        // The directories of one level can then share their syncs.
        directories.sort_by_key(|it| it.path.components().count());

        let mut notes = Vec::new();
        for requests in [
            Vec::from_iter(first.into_iter().map(removal)),
            directories.into_iter().map(|it| self.request(it, contents)).collect(),
            others.into_iter().map(|it| self.request(it, contents)).collect(),
            last.into_iter().map(removal).collect(),
        ] {
            if requests.is_empty() {
                continue;
            }
            for (outcome, request) in
                write::apply(&requests, files.planner(), pass).into_iter().zip(&requests)
            {
                notes.extend(about(request.spec.path, outcome?));
            }
        }
        Ok(notes)
    }
}

pub(in crate::fs) fn protect_agent(
    files: &Filesystem<'_>,
    path: &std::path::Path,
    displaces: bool,
) -> Result<(), Failure> {
    files.options.protection.harm_at(path, displaces).map_or(Ok(()), |harm| Err(refusal(&harm)))
}

pub(super) fn refusal(harm: &str) -> Failure {
    Failure::new(format!("this would {harm}"))
        .help("a manifest may not disable the agent or change what it trusts")
        .because_of("trust-anchor")
}
