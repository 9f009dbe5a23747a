//! Orders versions as deb-version(7) and rpm-version(7) do.

use std::cmp::Ordering;

/// Splits `[epoch:]version[-release]`.
fn split(text: &str) -> (u64, &str, Option<&str>) {
    let (epoch, rest) = text.split_once(':').unwrap_or(("0", text));
    let (version, release) = rest.rsplit_once('-').map_or((rest, None), |(a, b)| (a, Some(b)));
    (epoch.parse().unwrap_or(0), version, release)
}

/// Takes the characters off the start of a text for as long as they pass the test.
fn take<'a>(text: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let (start, rest) = text.split_at(text.find(|c| !test(c)).unwrap_or(text.len()));
    *text = rest;
    start
}

/// Numbers in versions can be of any length.
fn take_number<'a>(text: &mut &'a str) -> (usize, &'a str) {
    let digits = take(text, |c| c.is_ascii_digit()).trim_start_matches('0');
    (digits.len(), digits)
}

fn compare_debian_part(mut one: &str, mut other: &str) -> Ordering {
    // `~` sorts before the end, and letters sort before other characters.
    let weights = |text: &mut &str| {
        let weight = |c: char| match c {
            '~' => -1,
            _ if c.is_ascii_alphabetic() => c as i64,
            _ => c as i64 + 256,
        };
        Vec::from_iter(take(text, |c| !c.is_ascii_digit()).chars().map(weight).chain([0]))
    };
    let mut order = Ordering::Equal;
    while order.is_eq() && !(one.is_empty() && other.is_empty()) {
        order = weights(&mut one).cmp(&weights(&mut other));
        order = order.then(take_number(&mut one).cmp(&take_number(&mut other)));
    }
    order
}

pub(super) fn compare_debian(one: &str, other: &str) -> Ordering {
    let (one, other) = (split(one), split(other));
    (one.0.cmp(&other.0))
        .then(compare_debian_part(one.1, other.1))
        .then(compare_debian_part(one.2.unwrap_or_default(), other.2.unwrap_or_default()))
}

/// The variants are in rpm's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    Number((usize, &'a str)),
}

fn segments(mut text: &str) -> Vec<Segment<'_>> {
    let mut segments = Vec::new();
    while let Some(first) = text.chars().next() {
        if first.is_ascii_digit() {
            segments.push(Segment::Number(take_number(&mut text)));
        } else if first.is_ascii_alphabetic() {
            segments.push(Segment::Letters(take(&mut text, |c| c.is_ascii_alphabetic())));
        } else {
            segments.extend(
                (first == '~')
                    .then_some(Segment::Tilde)
                    .or((first == '^').then_some(Segment::Caret)),
            );
            text = &text[first.len_utf8()..];
        }
    }
    segments.push(Segment::End);
    segments
}

/// A version without a release is equal to that version with any release.
pub(super) fn compare_rpm(one: &str, other: &str) -> Ordering {
    let (one, other) = (split(one), split(other));
    let releases =
        one.2.zip(other.2).map_or(Ordering::Equal, |(a, b)| segments(a).cmp(&segments(b)));
    one.0.cmp(&other.0).then(segments(one.1).cmp(&segments(other.1))).then(releases)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_rises(versions: &str, compare: fn(&str, &str) -> Ordering) {
        let versions = Vec::from_iter(versions.split(' ').enumerate());
        for ((i, one), (j, other)) in
            versions.iter().flat_map(|a| versions.iter().map(move |b| (a, b)))
        {
            assert_eq!(compare(one, other), i.cmp(j), "{one} and {other}");
        }
    }

    #[test]
    fn versions_are_ordered_as_the_package_managers_order_them() {
        assert_rises(
            "1~~ 1~rc1 1 1-1~b 1-1 1-1+deb12u2 1-1+deb12u10 1a 1+ 1.0 1.9 1.10 99999999999999999999 1:0",
            compare_debian,
        );
        assert_rises(
            "1~rc1-1 1-1.el9 1-2.el9 1-2.el9_1 1^git-1 1a-1 1.0-1 1.9-1 1.10-1 1:0-1",
            compare_rpm,
        );
        assert!(compare_debian("1.01-0", "0:1.1").is_eq() && compare_rpm("1.1-5", "1_01").is_eq());
    }
}
