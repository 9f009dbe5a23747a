//! The policy's rules for the labels of paths, which selabel_file(5) describes. It reads no file.

use std::collections::HashMap;
use std::sync::OnceLock;

use regex_lite::Regex;

/// The kinds of entry that datum makes. A rule may be for one kind only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Directory,
    Symlink,
}

struct Rule {
    pattern: Box<str>,
    /// Every matching path starts with this many bytes of the pattern.
    fixed_length: usize,
    kind: Option<EntryKind>,
    /// This is `None` for `<<none>>`, which leaves a path's label alone.
    label: Option<Box<str>>,
    /// A policy has thousands of patterns, and a pass needs few of them.
    compiled: OnceLock<Option<Box<Regex>>>,
}

#[derive(Default)]
pub(super) struct FileContexts {
    /// Of the rules that match, a plain path beats a pattern, and then the last rule wins.
    rules: Vec<Rule>,
    /// The positions of the rules, by the directory that holds everything that they match.
    by_directory: HashMap<Box<str>, Vec<usize>>,
    /// The administrator's list of paths that are labelled like others, and then the policy's list.
    aliases: [Vec<(String, String)>; 2],
}

impl FileContexts {
    /// Each argument has the texts of its files, in the order in which they are applied.
    pub(super) fn parse(rules: &[&str], aliases: [&str; 2]) -> Self {
        let lines = rules.iter().flat_map(|text| lines_of(text));
        let mut rules = Vec::from_iter(lines.filter_map(|words| Rule::parse(&words)));
        rules.sort_by_cached_key(Rule::is_plain_path);
        let mut by_directory = HashMap::<_, Vec<_>>::new();
        for (position, rule) in rules.iter().enumerate() {
            let directory = rule.fixed_start().rsplit_once('/').map_or("", |it| it.0);
            by_directory.entry(directory.into()).or_default().push(position);
        }
        let pair = |words: Vec<&str>| Some(((*words.first()?).into(), (*words.get(1)?).into()));
        let aliases = aliases.map(|text| lines_of(text).filter_map(pair).collect());
        Self { rules, by_directory, aliases }
    }

    /// Returns the label for a path without symlinks. The error is a pattern that may decide the
    /// label, and that only PCRE understands.
    pub(super) fn label(&self, path: &[u8], kind: EntryKind) -> Result<Option<&str>, &str> {
        let path = self.aliases.iter().fold(bytewise(path), |path, list| unaliased(path, list));
        let above =
            path.match_indices('/').filter_map(|(at, _)| self.by_directory.get(&path[..at]));
        let mut positions = Vec::from_iter(above.flatten().copied());
        positions.sort_unstable();
        for rule in positions.into_iter().rev().map(|position| &self.rules[position]) {
            if rule.kind.is_none_or(|it| it == kind) && rule.matches(&path)? {
                return Ok(rule.label.as_deref());
            }
        }
        Ok(None)
    }
}

/// Makes one character of each byte, because a pattern matches bytes, and a name need not be UTF-8.
pub(super) fn bytewise(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn lines_of(text: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.map(|line| line.split_ascii_whitespace().collect())
}

fn unaliased(path: String, aliases: &[(String, String)]) -> String {
    let replaced = aliases.iter().rev().find_map(|(alias, original)| {
        let rest = path.strip_prefix(alias).filter(|it| it.is_empty() || it.starts_with('/'))?;
        Some(if original == "/" && !rest.is_empty() {
            rest.into()
        } else {
            original.clone() + rest
        })
    });
    replaced.unwrap_or(path)
}

const SPECIAL: [char; 10] = ['.', '^', '$', '?', '*', '+', '|', '[', '(', '{'];

impl Rule {
    /// A rule for devices, pipes or sockets is left out.
    fn parse(words: &[&str]) -> Option<Self> {
        let (pattern, kind, label) = match *words {
            [pattern, label] => (pattern, None, label),
            [pattern, "--", label, ..] => (pattern, Some(EntryKind::File), label),
            [pattern, "-d", label, ..] => (pattern, Some(EntryKind::Directory), label),
            [pattern, "-l", label, ..] => (pattern, Some(EntryKind::Symlink), label),
            _ => return None,
        };
        let label = (label != "<<none>>").then(|| label.into());
        let fixed_length = fixed_start(pattern).len();
        Some(Self { pattern: pattern.into(), fixed_length, kind, label, compiled: OnceLock::new() })
    }

    fn is_plain_path(&self) -> bool {
        !unescaped(&self.pattern).any(|it| SPECIAL.contains(&it))
    }

    fn fixed_start(&self) -> &str {
        &self.pattern[..self.fixed_length]
    }

    fn matches(&self, path: &str) -> Result<bool, &str> {
        if !path.starts_with(self.fixed_start()) {
            return Ok(false);
        }
        let compile = || Regex::new(&format!("(?s)^{}$", self.pattern)).ok().map(Box::new);
        let regex = self.compiled.get_or_init(compile).as_ref().ok_or(&*self.pattern)?;
        Ok(regex.is_match(path))
    }
}

fn unescaped(pattern: &str) -> impl Iterator<Item = char> {
    let mut characters = pattern.chars();
    std::iter::from_fn(move || {
        loop {
            match characters.next()? {
                '\\' => _ = characters.next(),
                other => return Some(other),
            }
        }
    })
}

/// The text with which every matching path starts.
fn fixed_start(pattern: &str) -> &str {
    let mut depth = 0;
    let has_alternatives = unescaped(pattern).any(|it| {
        depth += i32::from(it == '(') - i32::from(it == ')');
        it == '|' && depth == 0
    });
    let end = pattern.find(|it| SPECIAL.contains(&it) || it == '\\');
    let (start, rest) = pattern.split_at(end.unwrap_or(pattern.len()));
    if has_alternatives {
        // libselinux ties even such a pattern to its first directory.
        let first = start.match_indices('/').nth(1);
        return first.map_or("", |(at, _)| &start[..=at]);
    }
    match rest.starts_with(['?', '*', '{']) {
        true => &start[..start.floor_char_boundary(start.len().saturating_sub(1))],
        false => start,
    }
}

#[cfg(test)]
mod tests {
    use super::EntryKind::{Directory, File};
    use super::*;

    #[test]
    fn the_rule_that_wins_is_the_one_that_libselinux_picks() {
        let policy = r"
            # comment
            /.*                  default
            /etc/hosts       --  hosts
            /etc(/.*)?           etc
            /etc/a\.conf         plain
            /etc/cron\.d(/.*)?   cron
            /etc/ssh/?x          optional
            /etc/socket      -s  socket
            /tmp/.*              <<none>>
            /usr/(.*/)?bin   -d  bin
            /usr/lib/units(/.*)? unit
            /srv/.\.txt          byte
            /opt/(?!x).*         lookahead";
        let local = "/etc/cron.* local\n/etc/[ah].* local";
        let aliases =
            ["/web /etc/units\n/jail /", "/etc /wrong\n/etc /etc\n/etc/units /usr/lib/units"];
        let contexts = FileContexts::parse(&[policy, local], aliases);
        for (path, kind, label) in [
            (&b"/etc/hosts"[..], File, Some("hosts")),
            (b"/etc/hosts", Directory, Some("local")),
            (b"/etc/a.conf", File, Some("plain")),
            (b"/etc/cron.d/job", File, Some("local")),
            (b"/etc/sshx", File, Some("optional")),
            (b"/etc/socket", File, Some("etc")),
            (b"/etc/new\nline", File, Some("etc")),
            (b"/etcetera", File, Some("default")),
            (b"/tmp/x", File, None),
            (b"/usr/local/bin", Directory, Some("bin")),
            (b"/web/a", File, Some("unit")),
            (b"/website", File, Some("default")),
            (b"/jail/etc/hosts", File, Some("hosts")),
            (b"/srv/\xff.txt", File, Some("byte")),
            ("/srv/é.txt".as_bytes(), File, Some("default")),
        ] {
            assert_eq!(contexts.label(path, kind), Ok(label), "{}", path.escape_ascii());
        }
        assert_eq!(contexts.label(b"/opt/a", File), Err("/opt/(?!x).*"));
    }
}
