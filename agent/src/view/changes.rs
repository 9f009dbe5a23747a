//! The result of `affected`, as text and as Markdown.

use datum_manifests::printable;
use serde_json::Value;

use super::content::style_of;
use super::review::Difference;
use super::table::{self, Row};
use super::{BOLD, GREEN, RED, YELLOW, count, paint, some_names};
use crate::orphans::NOTICE;
use crate::review::{Change, Detail, Group, LeftBehind};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
/// One long list or diff must leave room for the other changes.
const MAX_MARKDOWN_LINES: usize = 200;
const MAX_MARKDOWN_LINE_BYTES: usize = 1000;

pub(crate) struct Affected<'a> {
    pub(crate) total: usize,
    pub(crate) hosts: &'a [Difference],
    pub(crate) resources: &'a [Difference],
    pub(crate) groups: &'a [Group],
    pub(crate) left_behind: &'a [LeftBehind],
    pub(crate) warnings: &'a [String],
}

fn details(change: &Change) -> Vec<String> {
    let value = |value: &Option<Value>| match value {
        None => "(not set)".into(),
        Some(Value::String(text)) if !text.is_empty() && text.trim() == text => text.clone(),
        Some(other) => other.to_string(),
    };
    let mut lines = Vec::new();
    for it in &change.fields {
        let field = &it.field;
        match &it.detail {
            Detail::Values { from: None, to } if change.change == "added" => {
                lines.push(format!("{field}: {}", value(to)));
            }
            Detail::Values { from, to } => {
                lines.push(format!("{field}: {} -> {}", value(from), value(to)));
            }
            Detail::Lines { diff } => {
                lines.push(format!("{field}:"));
                lines.extend_from_slice(diff);
            }
            Detail::Withheld { reason } => lines.push(format!("{field} differs; {reason}")),
        }
    }
    lines.extend(change.left_behind.iter().map(|target| format!("{target}: {NOTICE}")));
    lines
}

impl Affected<'_> {
    fn summary(&self) -> String {
        format!("{} of {} affected", self.hosts.len(), count(self.total, "host"))
    }

    /// The groups already name the hosts that have changes to show.
    fn ungrouped_hosts(&self) -> impl Iterator<Item = &Difference> {
        let grouped: std::collections::HashSet<_> =
            self.groups.iter().flat_map(|group| &group.hosts).collect();
        self.hosts.iter().filter(move |host| !grouped.contains(&host.name))
    }

    /// The groups already say what is left behind.
    fn notices(&self) -> impl Iterator<Item = String> {
        self.left_behind.iter().filter(|_| self.groups.is_empty()).map(|it| {
            format!("{} ({}) on {}: {NOTICE}", it.reference, it.target, some_names(&it.hosts))
        })
    }

    pub(crate) fn text(&self) -> String {
        let row = |change: &Change| {
            let style = match change.change {
                "added" => GREEN,
                "changed" => YELLOW,
                _ => RED,
            };
            let mut row = Row::new(style, change.change, &change.reference, &change.target);
            details(change).iter().for_each(|line| row.line(style_of(line), line));
            row
        };
        let mut text = String::new();
        for Group { hosts, resources } in self.groups {
            let title = paint(BOLD, count(hosts.len(), "host"));
            text += &format!("{title}: {}\n", printable(&some_names(hosts)));
            text += &table::render(&Vec::from_iter(resources.iter().map(row)));
        }
        text += &table::render(&Vec::from_iter(self.ungrouped_hosts().map(Difference::row)));
        text += &table::render(&Vec::from_iter(self.resources.iter().map(Difference::row)));
        text.extend(self.notices().map(|notice| format!("{}\n", printable(&notice))));
        text + &self.summary() + "\n"
    }

    /// Whatever comes from the manifests is inside a code block, where no Markdown applies.
    pub(crate) fn markdown(&self) -> String {
        let listed = |it: &Difference| format!("{} {}", it.change, it.name);
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        let overview = [
            code_block("text", warnings),
            code_block("text", self.ungrouped_hosts().chain(self.resources).map(listed)),
            code_block("text", self.notices()),
        ];
        let groups = self.groups.iter().flat_map(|Group { hosts, resources }| {
            let names = code_block("text", [some_names(hosts)].into_iter());
            let changes = resources.iter().map(|change| {
                let title = format!("{} {} {}", change.change, change.reference, change.target);
                code_block("diff", [title].into_iter().chain(details(change)))
            });
            [format!("\n#### {}\n{names}", count(hosts.len(), "host"))].into_iter().chain(changes)
        });
        let mut text = format!("### {}\n", self.summary());
        for part in overview.into_iter().chain(groups) {
            if text.len() + part.len() > MAX_MARKDOWN_BYTES {
                return text
                    + "\nThe rest is too long for a comment. `datum affected --diff` shows it all.\n";
            }
            text += &part;
        }
        text
    }
}

/// The fence is longer than any run of backticks in the lines, so that no line can close it.
fn code_block(language: &str, mut lines: impl Iterator<Item = String>) -> String {
    let mut body = String::new();
    for line in lines.by_ref().take(MAX_MARKDOWN_LINES) {
        let line = printable(&line);
        let start = &line[..line.floor_char_boundary(MAX_MARKDOWN_LINE_BYTES)];
        body.extend([start, if start.len() < line.len() { "...\n" } else { "\n" }]);
        if body.len() > MAX_MARKDOWN_BYTES / 4 {
            break;
        }
    }
    match lines.count() {
        0 if body.is_empty() => return body,
        0 => {}
        more => body += &format!("... and {}\n", count(more, "more line")),
    }
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("\n{fence}{language}\n{body}{fence}\n")
}
