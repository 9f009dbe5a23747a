//! Damaged forms of another program's real output, for the parsers to be tried on.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Calls `parse` on `sample` with stretches cut out, repeated or replaced. It must return.
/// `PROPTEST_CASES` sets how often.
pub(crate) fn survives(sample: &str, parse: impl Fn(&str)) {
    let scrap =
        prop_oneof![Just(String::new()), "[ \t\n:=.()\\[\\]\"-]{1,4}", "\\PC{1,6}", "[0-9]{25}"];
    let edits = prop::collection::vec(
        (any::<prop::sample::Index>(), 0..30_usize, scrap, any::<bool>()),
        0..6,
    );
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut text = sample.to_owned();
        for (at, length, scrap, repeats) in edits {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            let stretch = start..text.floor_char_boundary(start + length);
            let new = if repeats { text[stretch.clone()].repeat(2) } else { scrap };
            text.replace_range(stretch, &new);
        }
        parse(&text);
        Ok(())
    });
    outcome.unwrap();
}
