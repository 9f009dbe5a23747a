//! The tree of an Archive.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use datum_manifests::{Archive, Content, Digest, Value, Want};

use super::change::{self, Contents};
use super::compare::{Difference, describe, holds};
use super::fresh::Intake;
use super::listing::{Exclusions, Listing, Member};
use super::record::{Record, Shelf};
use super::{Leftovers, Place, Tree, TreeResource};
use crate::deadline::Reporting;
use crate::failure::{Failure, Obstacle};
use crate::fs::archive::{self, Rules};
use crate::fs::path::entry::{self, FileType};
use crate::fs::path::walk::{Parent, Walker};
use crate::fs::write::action::Request;
use crate::fs::write::{self, UntilStopped, download};
use crate::provider::{ApplyContext, Change, Observation, Outcome};
use crate::record::Format;

pub(super) struct Unpacked<'a> {
    pub(super) place: Place<'a>,
    pub(super) archive: &'a Archive,
}

/// A tree, and how its members came to be known.
struct Loaded<'a> {
    tree: Tree<'a>,
    knowledge: Knowledge,
    /// The version that the record names.
    installed: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Knowledge {
    Recorded,
    /// The record is missing, is of another version, or is from a pass that didn't finish.
    Unrecorded,
    /// The archive has yet to be read, so the tree has no members.
    Nothing,
}

/// Whether a path holds exactly this member.
fn is_at(path: &Path, member: &Member, walker: &mut Walker) -> bool {
    let (Some(Ok(Parent::Open(directory))), Some(name)) =
        (path.parent().map(|it| walker.open(it)), path.file_name())
    else {
        return false;
    };
    let stat = entry::stat(&directory, name).ok().flatten();
    stat.is_some_and(|stat| holds(&directory, name, &stat, &member.body).unwrap_or(false))
}

impl<'a> Unpacked<'a> {
    fn shelf(&self) -> Shelf {
        Shelf::of(&self.place.files.options.state, self.archive.path.as_str())
    }

    fn listed_with(&self) -> Digest {
        let Archive { sha256, exclude, allow_privileged, mode, file_mode, .. } = self.archive;
        let fields = (sha256, self.archive.strip(), exclude, allow_privileged, mode, file_mode);
        Digest::of(&serde_json::to_vec(&fields).unwrap_or_default())
    }

    /// Returns the tree as the record has it. Of another version's record, all members are leftovers.
    fn load(&self) -> Result<Loaded<'a>, Failure> {
        let mut tree = Tree {
            exclusions: Exclusions::new(&self.archive.exclude),
            directory_mode: self.archive.mode.as_ref(),
            file_mode: self.archive.file_mode.as_ref(),
            ..self.place.tree(self.archive.purge, self.archive.allow_privileged)?
        };
        let Some(record) = self.shelf().read()? else {
            return Ok(Loaded { tree, knowledge: Knowledge::Nothing, installed: None });
        };
        let (is_current, installed) =
            (record.listed_with == self.listed_with(), Some(record.sha256));
        let knowledge = match (is_current, record.is_finished) {
            (true, true) => Knowledge::Recorded,
            (true, false) => Knowledge::Unrecorded,
            (false, _) => Knowledge::Nothing,
        };
        tree.members = record.members;
        tree.leftovers = if record.is_finished {
            Leftovers::Settled(record.leftovers)
        } else {
            Leftovers::Due(record.leftovers)
        };
        if !is_current {
            let mut all = tree.leftovers.listing().clone();
            let mut walker = self.place.files.walker();
            all.retain(|name, old| {
                !record.is_finished || is_at(&tree.root.join(&name.0), old, &mut walker)
            });
            all.append(&mut tree.members);
            tree.leftovers = Leftovers::Due(all);
        }
        Ok(Loaded { tree, knowledge, installed })
    }

    /// Like [`Self::load`], but reads `file` if the record doesn't have the members.
    fn load_with(
        &self,
        file: impl FnOnce() -> Result<Option<Content>, Failure>,
        pass: Option<&dyn ApplyContext>,
    ) -> Result<Loaded<'a>, Failure> {
        let mut loaded = self.load()?;
        if loaded.knowledge == Knowledge::Nothing
            && let Some(file) = file()?
        {
            loaded.tree.members = self.list(&loaded.tree, &file, None, pass)?;
            loaded.knowledge = Knowledge::Unrecorded;
        }
        Ok(loaded)
    }

    /// Returns the archive, if this host has it already.
    fn at_hand(&self) -> Option<Content> {
        let downloaded = || {
            let sha256 = self.archive.sha256?;
            Content::of_file(self.shelf().download(sha256)).ok().filter(|it| it.digest() == sha256)
        };
        self.archive.file.clone().or_else(downloaded)
    }

    fn obtain(&self, pass: Option<&dyn ApplyContext>) -> Result<Option<Content>, Failure> {
        let (None, Some(url), Some(sha256)) =
            (&self.archive.file, &self.archive.url, self.archive.sha256)
        else {
            return Ok(self.archive.file.clone());
        };
        if let Some(file) = self.at_hand() {
            return Ok(Some(file));
        }
        let (partial, kept) =
            (self.shelf().scratch()?.join("download"), self.shelf().download(sha256));
        let failed = |error| Failure::io(format!("download {url}"), error);
        pass.inspect(|pass| pass.progress(&format!("downloading {url}")));
        let result = download::whole(
            url,
            sha256,
            &File::create(&partial).map_err(failed)?,
            self.place.files.options,
            pass,
        );
        result.inspect_err(|_| _ = fs::remove_file(&partial))?;
        fs::rename(&partial, &kept).and_then(|()| Content::of_file(kept)).map(Some).map_err(failed)
    }

    /// Opens the archive for `read`, and makes sure afterwards that it was the declared one.
    fn read<T>(
        &self,
        file: &Content,
        read: impl FnOnce(&File) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let attempt = || {
            let result = read(&File::open(file.path().ok_or(io::ErrorKind::NotFound)?)?)?;
            file.write_to(io::sink()).map(|()| result)
        };
        attempt().map_err(|error: io::Error| {
            match error.downcast::<crate::failure::Interruption>() {
                Ok(interruption) => interruption.into(),
                Err(error) => {
                    let name = self.archive.url.as_deref().unwrap_or("the archive");
                    Failure::io_at(
                        &format!("unpack {name} into"),
                        self.archive.path.as_path(),
                        error,
                    )
                }
            }
        })
    }

    /// Lists the members. With an intake, their content goes there.
    fn list(
        &self,
        tree: &Tree<'_>,
        file: &Content,
        intake: Option<&Intake>,
        pass: Option<&dyn ApplyContext>,
    ) -> Result<Listing, Failure> {
        let largest = self.place.files.options.largest_unpacked();
        let rules = Rules { archive: self.archive, exclusions: &tree.exclusions, largest };
        let mut sink = |position, content: &mut dyn Read| {
            let content = Reporting(UntilStopped { reader: content, pass });
            match intake {
                Some(intake) => Digest::copy(content, intake.create(position)?),
                None => Digest::copy(content, io::sink()),
            }
        };
        self.read(file, |file| archive::list(file, &rules, &mut sink))
    }

    /// Takes some files out of the archive, into the state directory.
    fn extract(
        &self,
        mut positions: BTreeSet<usize>,
        pass: &dyn ApplyContext,
    ) -> Result<Contents, Failure> {
        let mut contents = Contents::new();
        let Some(file) =
            (!positions.is_empty()).then(|| self.obtain(Some(pass))).transpose()?.flatten()
        else {
            return Ok(contents);
        };
        let (scratch, mut all_positions) = (self.shelf().scratch()?, 0..);
        let mut take = |_, content: &mut dyn Read| {
            let mut content = UntilStopped { reader: content, pass: Some(pass) };
            if let Some(position) = all_positions.next().filter(|it| positions.remove(it)) {
                let path = scratch.join(position.to_string());
                io::copy(&mut content, &mut File::create(&path)?)?;
                contents.insert(position, Content::of_file(path)?);
            }
            Ok(if positions.is_empty() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };
        self.read(&file, |file| archive::for_each_entry(file, &mut take))?;
        match positions.is_empty() {
            true => Ok(contents),
            false => Err(Failure::new("the archive lacks a member that was recorded for it")),
        }
    }

    /// The record is written before the files, so that no kill can leave a file that it doesn't name.
    fn record(
        &self,
        members: &Listing,
        leftovers: &Leftovers,
        is_finished: bool,
    ) -> Result<(), Failure> {
        let Some(sha256) = self.archive.sha256 else { return Ok(()) };
        let mut leftovers = leftovers.listing().clone();
        leftovers.retain(|name, _| !members.contains_key(name));
        let (listed_with, members) = (self.listed_with(), members.clone());
        self.shelf().write(&Record {
            format: Format,
            sha256,
            listed_with,
            members,
            leftovers,
            is_finished,
        })
    }

    fn unpack(&self, change: &Change<'_>, pass: &dyn ApplyContext) -> Outcome {
        let (files, mut tree) = (self.place.files, self.load()?.tree);
        if tree.can_be_created_whole(files) {
            let file =
                self.obtain(Some(pass))?.ok_or_else(|| Failure::new("there is no archive"))?;
            tree.create(files, pass, |tree, intake| {
                let members = self.list(tree, &file, Some(intake), Some(pass))?;
                self.record(&members, &Leftovers::Due(Listing::new()), true).map(|()| members)
            })?;
            return Ok(Vec::new());
        }
        let Loaded { tree, knowledge, .. } =
            self.load_with(|| self.obtain(Some(pass)), Some(pass))?;
        let differences = tree.compare(files)?;
        tree.check(files, &differences).map_err(|it| it.failure)?;
        let contents = self.extract(change::needed(&differences), pass)?;
        let record = |is_finished| match knowledge {
            Knowledge::Recorded => Ok(()),
            _ => self.record(&tree.members, &tree.leftovers, is_finished),
        };
        record(false)?;
        let notes = [
            self.place.change_root(change, pass)?,
            tree.change(files, &differences, &contents, pass)?,
        ];
        record(true).map(|()| notes.concat())
    }

    fn remove(&self, pass: &dyn ApplyContext) -> Outcome {
        let (files, tree) = (self.place.files, self.load()?.tree);
        let notes = tree.change(files, &tree.compare(files)?, &Contents::new(), pass)?;
        if fs::read_dir(&tree.root).is_ok_and(|mut entries| entries.next().is_none()) {
            // A mount point stays, and is as good as gone.
            let _ = write::apply_one(
                Request::removal(&tree.root, FileType::Directory),
                files.planner(),
                pass,
            );
        }
        self.shelf().remove().map(|()| notes)
    }
}

impl TreeResource for Unpacked<'_> {
    fn observe(&self, mut root: Observation) -> Result<Observation, Failure> {
        let Some(declared) = self.archive.sha256 else {
            let is_unpacked = self.shelf().read()?.is_some();
            let observed = if is_unpacked { Observation::present() } else { Observation::absent() };
            return Ok(Observation { identity: root.identity, ..observed });
        };
        if !root.exists {
            return Ok(root);
        }
        let Loaded { tree, knowledge, mut installed } =
            self.load_with(|| Ok(self.at_hand()), None)?;
        if knowledge != Knowledge::Nothing {
            let differences = tree.compare(self.place.files)?;
            // A tree that was unpacked by hand, or that a rollback has brought back, only has to be
            // recorded. That restarts nothing.
            installed = differences.is_empty().then_some(declared).or(installed);
            root.fields.push(("files", describe(&differences, &tree.root)));
            root.fields.push(("recorded", Value::Flag(knowledge == Knowledge::Recorded)));
            root.implied
                .extend(differences.is_empty().then(|| Want::new("recorded", Value::Flag(true))));
        }
        root.fields.extend(installed.map(|it| ("sha256", Value::text(it))));
        Ok(root)
    }

    fn forecast(&self) -> Result<Vec<String>, Obstacle> {
        let Loaded { tree, knowledge, .. } = self.load_with(|| Ok(self.at_hand()), None)?;
        match &self.archive.url {
            Some(url) if knowledge == Knowledge::Nothing => {
                Ok(vec![format!("its files are not known until it is downloaded from {url}")])
            }
            _ if self.place.spec.absent => Ok(vec![format!(
                "files {}",
                describe(&tree.compare(self.place.files)?, &tree.root)
            )]),
            _ => tree.forecast(self.place.files),
        }
    }

    fn differences(&self) -> Result<Vec<Difference>, Failure> {
        self.load_with(|| self.obtain(None), None)?.tree.differences(self.place.files)
    }

    fn member_paths(&self) -> Result<Vec<PathBuf>, Failure> {
        Ok(self.load()?.tree.member_paths())
    }

    fn apply(&self, change: &Change<'_>, pass: &dyn ApplyContext) -> Outcome {
        pass.may_begin()?;
        let Some(sha256) = self.archive.sha256 else { return self.remove(pass) };
        self.unpack(change, pass).inspect(|_| self.shelf().tidy(sha256))
    }
}
