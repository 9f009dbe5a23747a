//! The one layout of every list of resources: a verb, a reference, a target, and details below.

use anstyle::Style;
use datum_manifests::printable;
use unicode_width::UnicodeWidthStr;

use super::{BOLD, CYAN, DIM, PLAIN, paint};

/// One long name must not push every other row off the screen.
const WIDEST_COLUMN: usize = 44;
const INDENT: &str = "    ";

pub(super) struct Row {
    style: Style,
    cells: [String; 3],
    remark: String,
    /// These lines are already styled and escaped.
    details: Vec<String>,
}

impl Row {
    pub(super) fn new(style: Style, verb: &str, reference: &str, target: &str) -> Self {
        let cells = [verb, reference, target].map(|cell| printable(cell).into_owned());
        Self { style, cells, remark: String::new(), details: Vec::new() }
    }

    /// Sets a few words at the end of the row.
    pub(super) fn remark(&mut self, text: &str) {
        self.remark = printable(text).into_owned();
    }

    /// Adds lines below the row.
    pub(super) fn detail(&mut self, style: Style, text: &str) {
        self.details.extend(text.lines().map(|line| detail_line(style, line)));
    }

    /// Adds one line below the row. A line break in the text is escaped.
    pub(super) fn line(&mut self, style: Style, text: &str) {
        self.details.push(paint(style, printable(text)));
    }

    pub(super) fn note(&mut self, text: &str) {
        self.detail(DIM, &format!("note: {text}"));
    }
}

pub(super) fn detail_line(style: Style, line: &str) -> String {
    match line.strip_prefix("help: ") {
        Some(help) => format!("{}: {}", paint(CYAN.bold(), "help"), printable(help)),
        None => paint(style, printable(line)),
    }
}

/// Aligns the rows, and adds a blank line after them if there are any.
pub(super) fn render(rows: &[Row]) -> String {
    let width = |column: usize| {
        let widths = rows.iter().map(|row| row.cells[column].width());
        widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let widths = [width(0), width(1), width(2)];
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, style) in [row.style.bold(), BOLD, PLAIN]
            .into_iter()
            .enumerate()
            .filter(|it| widths[it.0] > 0 || it.0 > 0)
        {
            let padding = widths[column].saturating_sub(row.cells[column].width());
            line += &format!("{}{:padding$}  ", paint(style, &row.cells[column]), "");
        }
        text += &if row.remark.is_empty() {
            line.trim_end().into()
        } else {
            line + &paint(DIM, &row.remark)
        };
        text.push('\n');
        row.details.iter().for_each(|detail| text.extend([INDENT, detail, "\n"]));
    }
    if !rows.is_empty() {
        text.push('\n');
    }
    text
}
