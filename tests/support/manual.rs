//! The examples of the manual, for tests to run as they are written.

use super::REPOSITORY;

fn read(page: &str) -> String {
    std::fs::read_to_string(format!("{REPOSITORY}/{page}")).unwrap()
}

/// Every fenced block of a page, with its language.
pub(crate) fn blocks(page: &str) -> Vec<(String, String)> {
    let text = read(page);
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, body)| (language.into(), body.into())).collect()
}

/// The one block of a page that starts with these words.
#[track_caller]
pub(crate) fn block(page: &str, start: &str) -> String {
    let mut found: Vec<_> =
        blocks(page).into_iter().filter(|(_, it)| it.starts_with(start)).collect();
    assert_eq!(found.len(), 1, "blocks of {page} that start with {start:?}");
    found.remove(0).1
}

/// The titles of a page's `##` sections.
pub(crate) fn headings(page: &str) -> Vec<String> {
    read(page).lines().filter_map(|line| line.strip_prefix("## ")).map(Into::into).collect()
}

/// Something that a page tells its reader to do.
pub(crate) enum Step {
    /// A block after a sentence that ends with the file's path in backticks, and a colon.
    Save { path: String, text: String },
    /// An `sh` block, and the `text` block that follows it.
    Run { script: String, output: Option<String> },
}

/// The steps of one `##` section. Every block of the section must belong to a step.
pub(crate) fn steps(page: &str, heading: &str) -> Vec<Step> {
    let text = read(page);
    let (_, rest) = text.split_once(&format!("\n## {heading}\n")).unwrap();
    let parts = Vec::from_iter(rest.split("\n## ").next().unwrap().split("```"));
    let mut steps = Vec::new();
    for pair in parts.chunks_exact(2) {
        let (language, body) = pair[1].split_once('\n').unwrap();
        let path = pair[0].trim_end().strip_suffix("`:").and_then(|it| it.rsplit('`').next());
        match (language, path, steps.last_mut()) {
            ("sh", ..) => steps.push(Step::Run { script: body.into(), output: None }),
            ("text", _, Some(Step::Run { output: output @ None, .. })) => {
                *output = Some(body.into());
            }
            (_, Some(path), _) => steps.push(Step::Save { path: path.into(), text: body.into() }),
            _ => panic!("{page} has a block that is no file, command or output:\n{body}"),
        }
    }
    steps
}
