//! `plan` and `diff` as text.

use datum_manifests::{Manifest, Value, printable};
use datum_providers::Providers;

use super::table::{self, Row};
use super::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, content, paint, report, tally};
use crate::engine::{FieldChange, Plan, Step};
use crate::report::Action;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Plan,
    Diff,
}

pub(crate) fn plan(
    plan: &Plan,
    purpose: Purpose,
    manifest: &Manifest,
    providers: &Providers<'_>,
) -> String {
    let quiet = |step: &Step| {
        step.action == Action::None
            && !step.differs()
            && step.known_on_apply_fields.is_empty()
            && !step.is_wholly_unknown()
    };
    let shown: Vec<_> = plan.resources.iter().filter(|step| !quiet(step)).collect();
    let mut rows = Vec::new();
    for step in &shown {
        let mut row = row(step, purpose);
        let resource = &manifest.resources()[step.index];
        for change in step.modified_fields.iter().chain(&step.new_fields) {
            let provider = providers.serving(resource);
            match (&change.prev_value, &change.new_value, resource.desired.content(), provider) {
                (Some(Value::Sensitive { .. }), ..) | (_, Value::Sensitive { .. }, ..) => {
                    row.line(DIM, &format!("{} is sensitive, and not shown", change.field_path));
                }
                (None, Value::Content(_), Some(new), _) => {
                    content::show(&mut row, Some(Vec::new()), new)
                }
                (_, Value::Content(_), Some(new), Ok(provider)) => {
                    content::show(&mut row, provider.content(resource, content::LIMIT), new);
                }
                (held, Value::Content(_), None, _) => {
                    let held = held.as_ref().map(|held| format!("{held} -> ")).unwrap_or_default();
                    row.line(PLAIN, &format!("{}: {held}{}", change.field_path, change.new_value));
                }
                _ => {}
            }
        }
        step.notes.iter().for_each(|note| row.note(note));
        step.doubts.iter().for_each(|doubt| row.detail(YELLOW, doubt));
        row.detail(RED, step.error.as_deref().unwrap_or_default());
        rows.push(row);
    }
    table::render(&rows)
        + &report::owed(&plan.owed)
        + &summary(
            plan,
            purpose,
            &shown,
            if purpose == Purpose::Plan {
                plan.resources.len()
            } else {
                manifest.resources().len()
            },
        )
}

fn row(step: &Step, purpose: Purpose) -> Row {
    let (style, planned, found) = match step.action {
        _ if step.error.is_some() => (RED, "! fail", "! error"),
        Action::Skip => (DIM, "  skip", "  skipped"),
        Action::Create => (GREEN, "+ create", "+ missing"),
        Action::Remove => (RED, "- remove", "- unwanted"),
        Action::Update => (YELLOW, "~ update", "~ differs"),
        Action::None if step.differs() => (YELLOW, "! leave", "~ differs"),
        Action::None => (CYAN, "? check", "? unknown"),
    };
    let verb = match (purpose, step.operation) {
        (Purpose::Diff, _) => found.into(),
        (_, Some(control)) if step.error.is_none() => format!("~ {}", control.word()),
        _ => planned.to_owned(),
    };
    let mut row = Row::new(style, &verb, &step.reference, &step.target);
    row.remark(step.cause.as_deref().unwrap_or_default());
    let plain = |change: &&FieldChange| !change.new_value.is_opaque();
    if step.action == Action::Create {
        let given = step.new_fields.iter().filter(plain).filter(|change| {
            change.field_path != "state" && !matches!(change.new_value, Value::Differences(_))
        });
        let given: Vec<_> =
            given.map(|change| format!("{} {}", change.field_path, change.new_value)).collect();
        if !given.is_empty() {
            row.line(PLAIN, &given.join(", "));
        }
    } else if step.action != Action::Remove {
        for change in step.modified_fields.iter().chain(&step.new_fields).filter(plain) {
            let unknown = step.known_on_apply_fields.contains(&change.field_path);
            if let Value::Differences(_) = change.new_value {
                let Some(Value::Differences(files)) = &change.prev_value else { continue };
                files.iter().for_each(|file| row.line(style_of_mark(file), file));
                continue;
            }
            if let (Some(Value::Set(held)), Value::Set(wanted)) =
                (&change.prev_value, &change.new_value)
                && wanted.is_empty()
                && !unknown
            {
                row.line(PLAIN, &format!("{} removes {}:", change.field_path, held.len()));
                held.iter().for_each(|name| row.line(RED, &format!("- {name}")));
                continue;
            }
            let held = change
                .prev_value
                .as_ref()
                .filter(|_| !unknown)
                .map_or("?".into(), Value::to_string);
            let fixed = if change.must_recreate { " (reported, and never changed)" } else { "" };
            row.line(
                PLAIN,
                &format!("{}: {held} -> {}{fixed}", change.field_path, change.new_value),
            );
        }
    }
    row
}

fn style_of_mark(line: &str) -> anstyle::Style {
    match line.chars().next() {
        Some('+') => GREEN,
        Some('-') => RED,
        _ => YELLOW,
    }
}

fn summary(plan: &Plan, purpose: Purpose, shown: &[&Step], total: usize) -> String {
    let count = |test: &dyn Fn(&Step) -> bool| shown.iter().filter(|step| test(step)).count();
    let action = |action| count(&|step| step.action == action && step.error.is_none());
    let (failing, fine) =
        (count(&|step| step.error.is_some()), (total - shown.len(), "already right"));
    let (title, counts) = match purpose {
        Purpose::Plan => (
            "plan",
            tally(&[
                (action(Action::Create), "to create"),
                (action(Action::Update), "to update"),
                (action(Action::Remove), "to remove"),
                (
                    count(&|step| step.action == Action::None && step.differs()),
                    "left as it differs",
                ),
                (
                    count(&|step| step.action == Action::None && !step.differs()),
                    "to check on apply",
                ),
                (failing, "would fail"),
                (action(Action::Skip), "skipped"),
                fine,
            ]),
        ),
        Purpose::Diff => (
            "diff",
            tally(&[
                (count(&Step::differs), "different"),
                (failing, "not readable"),
                (action(Action::Skip), "skipped"),
                fine,
            ]),
        ),
    };
    let counts = match count(&|step| !step.doubts.is_empty()) {
        0 => counts,
        doubtful => format!("{counts}; {doubtful} may fail"),
    };
    let nothing = match purpose {
        _ if !shown.is_empty() || plan.differs() => "",
        Purpose::Plan => "nothing to do; ",
        Purpose::Diff => "no differences; ",
    };
    format!(
        "{}: {nothing}{counts}\n",
        paint(BOLD, format_args!("{title} for {}", printable(&plan.host)))
    )
}
