//! Every link in the README and the manual leads to a file and a heading that exist.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::REPOSITORY;

fn manual_pages() -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(REPOSITORY).join("docs")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn links_in(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let destination = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.to_string())
        }
        _ => None,
    };
    Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(destination).collect()
}

/// Returns the anchors of a page's headings, as GitHub makes them.
fn anchors_in(page: &Path) -> HashSet<String> {
    let text = fs::read_to_string(page).unwrap();
    let (mut anchors, mut heading) = (HashSet::new(), String::new());
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading.push_str(&words),
            Event::End(TagEnd::Heading(_)) => {
                let mut name = heading.to_lowercase().replace(' ', "-");
                name.retain(|c| c.is_alphanumeric() || "-_".contains(c));
                let numbered = (1..).map(|number| format!("{name}-{number}"));
                let mut candidates = std::iter::once(name.clone()).chain(numbered);
                anchors.extend(candidates.find(|candidate| !anchors.contains(candidate)));
            }
            _ => {}
        }
    }
    anchors
}

fn broken_links_in(page: &Path) -> Vec<String> {
    let is_broken = |link: &String| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
        !target.exists() || !(anchor.is_empty() || anchors_in(&target).contains(anchor))
    };
    links_in(page).into_iter().filter(|link| !link.contains("://")).filter(is_broken).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in manual_pages().into_iter().chain([Path::new(REPOSITORY).join("README.md")]) {
        let name = page.file_name().unwrap().display();
        broken.extend(broken_links_in(&page).iter().map(|link| format!("{name}: {link}")));
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn the_readme_lists_every_page() {
    let links = links_in(&Path::new(REPOSITORY).join("README.md"));
    for page in manual_pages() {
        let link = format!("docs/{}", page.file_name().unwrap().display());
        assert!(links.contains(&link), "the README has no link to {link}");
    }
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("page.md");
    let text = "# Ansible's `when`\n## Twice\n## Twice\n```sh\n# Comment\n```\n\
                [a](#ansibles-when) [b](page.md#twice-1) [c](#comment) [d](gone.md)\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links_in(&page), ["#comment", "gone.md"]);
}
