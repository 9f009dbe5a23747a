//! Plans and makes the changes to parts. Each file gets one write, which holds every change to it
//! that passed its checks.

use datum_manifests::{Check, Content, Target};

use super::file::{Contents, Group, Member, SharedFile, by_file, check_editable, in_given_order};
use super::select::select;
use crate::failure::{Failure, Obstacle, Until};
use crate::fs::parts::{Edit, Overlap};
use crate::fs::path::metadata::Inherit;
use crate::fs::sensitive::Secrecy;
use crate::fs::write::action::{Request, validator_note};
use crate::fs::{Filesystem, write};
use crate::provider::{ApplyContext, Forecast, Outcome};
use crate::validator;

/// The change to one part, worked out against the file as it was read.
struct PartChange<'m, 'a> {
    member: &'m Member<'a>,
    edits: Vec<Edit>,
}

impl<'m, 'a> PartChange<'m, 'a> {
    fn new(
        files: &Filesystem<'_>,
        member: &'m Member<'a>,
        file: &SharedFile,
    ) -> Result<Self, Obstacle> {
        let (content, path) = (member.content(files)?, member.spec.path.display());
        let declared = Target::Path(path.to_string());
        let Some(Contents { entry, text }) = &file.contents else {
            let real = Target::Path(file.real_path.to_string_lossy().into());
            return Err(Failure::new(format!("{path} does not exist"))
                .help(
                    "a Block or a Setting doesn't create its file; in `requires`, add the \
                     Package that installs the file, or a File with no content",
                )
                .until(Until::AnyChanges(vec![declared, real]), &[]));
        };
        let edits = member.part.edit(text, content.as_deref()).map_err(|it| member.damaged(it))?;
        if member.spec.sensitive && entry.stat.st_mode & 0o004 != 0 {
            let message = format!("everyone can read {path}, and it would contain a secret");
            return Err(Failure::new(message)
                .help(
                    "declare the file as a File with a `mode` and no content, and add that File to \
                     `requires`",
                )
                .because_of("unsafe-mode")
                .until(Until::AnyChanges(vec![declared]), &[]));
        }
        Ok(Self { member, edits })
    }
}

/// Gives `then` the request to write the whole file with these changes.
fn with_request<T>(
    files: &Filesystem<'_>,
    file: &SharedFile,
    changes: &[&PartChange<'_, '_>],
    then: impl FnOnce(Request<'_>) -> T,
) -> Result<T, Failure> {
    // The access to a secret is settled by the File that is declared at the secret's own path.
    let with_secret = changes.iter().find(|change| change.member.spec.sensitive);
    let (Some(first), Some(Contents { entry, text })) =
        (with_secret.or(changes.first()), &file.contents)
    else {
        return Err(Failure::new(format!("{} has nothing to change", file.real_path.display())));
    };
    let mut spec = first.member.spec;
    let path = spec.path.display();
    let bytes = text.splice(changes.iter().flat_map(|it| &it.edits)).map_err(|Overlap| {
        Failure::new(format!("another resource changes the same lines of {path}"))
            .help("let only one resource manage those lines")
    })?;
    check_editable(&bytes, &format!("with this change, {path}"))?;
    let content = Content::bytes(bytes);
    (spec.content, spec.absent, spec.validate) = (Some(&content), false, None);
    spec.sensitive |= file.is_sensitive;
    spec.holds_decrypted =
        changes.iter().any(|it| it.member.spec.secrecy(files.options) == Secrecy::Decrypted);
    // Only a part that brings a secret can show it to someone new.
    let inherit = if with_secret.is_some() { Inherit::SecurityLabel } else { Inherit::Everything };
    Ok(then(Request { based_on: Some(entry.stat), inherit, ..Request::write(spec) }))
}

/// Reads the file of a group, and works out the change to each part. `settle` is given the changes
/// that are possible, and answers for each of them. `refuse` answers for the other parts.
fn with_changes<T>(
    files: &Filesystem<'_>,
    members: &[&Member<'_>],
    refuse: impl Fn(Obstacle) -> T,
    settle: impl FnOnce(&SharedFile, &[PartChange<'_, '_>]) -> Vec<T>,
) -> Vec<T> {
    let file = match SharedFile::read(files, &members[0].spec) {
        Ok(file) => file,
        Err(failure) => return members.iter().map(|_| refuse(failure.clone().into())).collect(),
    };
    let mut changes = Vec::new();
    let refusals = Vec::from_iter(members.iter().map(|member| {
        PartChange::new(files, member, &file).map(|change| changes.push(change)).err()
    }));
    let mut settled = settle(&file, &changes).into_iter();
    refusals.into_iter().filter_map(|it| it.map(&refuse).or_else(|| settled.next())).collect()
}

pub(crate) fn forecast(files: &Filesystem<'_>, members: &[Member<'_>]) -> Vec<Forecast> {
    let groups = by_file(files, members);
    let forecast_group = |group: &Group<'_, '_>| {
        with_changes(files, &group.members, Forecast::refused, |file, changes| {
            forecast_file(files, file, changes)
        })
    };
    in_given_order(&groups, groups.iter().map(forecast_group).collect())
}

fn forecast_file(
    files: &Filesystem<'_>,
    file: &SharedFile,
    changes: &[PartChange<'_, '_>],
) -> Vec<Forecast> {
    let mut planner = files.planner();
    let verdicts = select(changes, files.options.action_timeout, |tried| {
        with_request(files, file, tried, |request| planner.plan(request).map(|action| action.notes))
            .map_err(|failure| vec![failure.always()])?
    });
    let forecast = |(verdict, change): (Result<Vec<_>, _>, &PartChange<'_, '_>)| {
        let validator = change.member.spec.validate;
        let mut obstacles = verdict.as_ref().err().cloned().unwrap_or_else(Vec::new);
        obstacles.extend(validator.and_then(|it| validator::require(it).err()));
        let notes = verdict.into_iter().flatten().chain(validator.map(validator_note));
        let notes = if obstacles.is_empty() { notes.collect() } else { Vec::new() };
        Forecast { obstacles, notes, ..Forecast::default() }
    };
    verdicts.into_iter().zip(changes).map(forecast).collect()
}

pub(crate) fn apply(
    files: &Filesystem<'_>,
    members: &[Member<'_>],
    pass: &dyn ApplyContext,
) -> Vec<Outcome> {
    let groups = by_file(files, members);
    // Each file is read just before it is written, which leaves others little time to write to it.
    let apply_group = |Group { members, .. }: &Group<'_, '_>| match pass.may_begin() {
        Err(interruption) => vec![Err(interruption.into()); members.len()],
        Ok(()) => with_changes(
            files,
            members,
            |obstacle| Err(obstacle.failure),
            |file, changes| apply_to_file(files, file, changes, pass),
        ),
    };
    in_given_order(&groups, groups.iter().map(apply_group).collect())
}

fn apply_to_file(
    files: &Filesystem<'_>,
    file: &SharedFile,
    changes: &[PartChange<'_, '_>],
    pass: &dyn ApplyContext,
) -> Vec<Outcome> {
    let verdicts = select(changes, files.options.action_timeout, |tried| {
        pass.may_begin()?;
        let validators = validators_of(tried);
        with_request(files, file, tried, |it| {
            write::rehearse(it, &validators, files.planner(), pass)
        })?
    });
    let passed = changes.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
    let passed = Vec::from_iter(passed.map(|(change, _)| change));
    let outcome = match passed.is_empty() {
        true => Ok(Vec::new()),
        false => {
            with_request(files, file, &passed, |it| write::apply_one(it, files.planner(), pass))
                .and_then(|outcome| outcome)
        }
    };
    verdicts.into_iter().map(|verdict| verdict.and_then(|()| outcome.clone())).collect()
}

/// Each validator that any of the changes names, once.
fn validators_of<'a>(changes: &[&PartChange<'_, 'a>]) -> Vec<Check<'a>> {
    let mut validators = Vec::new();
    for validator in changes.iter().filter_map(|change| change.member.spec.validate) {
        if !validators.contains(&validator) {
            validators.push(validator);
        }
    }
    validators
}
