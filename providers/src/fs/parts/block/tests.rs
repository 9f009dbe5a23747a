//! Blocks in text alone, with no file.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Expands each line `[NAME BODY]` into a block.
fn text(short: &str) -> String {
    let line = |line: &str| match line.strip_prefix('[').and_then(|it| it.split_once(' ')) {
        Some((name, body)) => {
            format!("# BEGIN datum {name}\n{}\n# END datum {name}\n", body.trim_end_matches(']'))
        }
        None => format!("{line}\n"),
    };
    short.split_terminator(',').map(line).collect()
}

fn restore(name: &str, earlier: &str, now: &str) -> String {
    restore_together(&[name], earlier, now)
}

fn restore_together(names: &[&str], earlier: &str, now: &str) -> String {
    let (earlier, now) = (Text::new(earlier.into()), Text::new(now.into()));
    let versions = Versions::new(&earlier, &now);
    let edits = |name: &&str| BlockPart::undeclared(name, "#").unwrap().restore(&versions).unwrap();
    String::from_utf8(now.splice(&Vec::from_iter(names.iter().flat_map(edits))).unwrap()).unwrap()
}

#[test]
fn only_the_named_block_goes_back() {
    for (earlier, now, expected) in [
        ("x,[a 1],[b 1]", "new,x,[a 2],[b 2],y", "new,x,[a 1],[b 2],y"),
        ("x", "x,[a 2],y", "x,y"),
        ("x", "y", "y"),
        ("[a 1],x", "x,y", "[a 1],x,y"),
        ("x,[a 1],y", "new,x,y", "new,x,[a 1],y"),
        ("x,gone,[a 1],y", "x,y", "x,[a 1],y"),
        ("},},[a 1],}", "new,},},}", "new,},},[a 1],}"),
        ("x,[a 1]", "[b x],x,y", "[b x],x,[a 1],y"),
    ] {
        let once = restore("a", &text(earlier), &text(now));
        assert_eq!(once, text(expected), "{earlier} and {now}");
        assert_eq!(restore("a", &text(earlier), &once), once);
    }
}

#[test]
fn neighbouring_blocks_return_to_their_order_whichever_is_first() {
    let earlier = text("x,[a 1],[b 1],y");
    for [first, second] in [["a", "b"], ["b", "a"]] {
        assert_eq!(restore(second, &earlier, &restore(first, &earlier, "x\ny\n")), earlier);
    }
}

#[test]
fn a_missing_final_newline_joins_no_lines() {
    assert_eq!(restore("a", &text("x,[a 1]"), "x"), text("x,[a 1]"));
    assert_eq!(restore("a", text("[a 1]").trim_end(), &text("[a 2],y")), text("[a 1],y"));
}

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// The name of a block, where it goes if it is new, and its content unless it is absent.
type Declared<'a> = (&'a str, &'a str, Option<&'a str>);

fn edit_together(blocks: &[Declared<'_>], old: &str) -> String {
    let text = Text::new(old.into());
    let edits = |&(name, position, content): &Declared<'_>| {
        let block = serde_json::from_value(json!({"path": "/f", "position": position})).unwrap();
        BlockPart::new(&block, name).edit(&text, content.map(str::as_bytes)).unwrap()
    };
    String::from_utf8(text.splice(&Vec::from_iter(blocks.iter().flat_map(edits))).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn blocks_change_together_as_they_would_one_by_one_and_can_be_restored(
        lines in prop::sample::subsequence(
            vec!["[a 1]", "[b 1]", "[c 1]", "[d 1]", "x", "}", "}"], 0..=7
        ).prop_shuffle(),
        byte_order_mark in prop::sample::select(vec!["", "\u{feff}"]),
        choices in any::<[(bool, bool); 5]>(),
    ) {
        let old = format!("{byte_order_mark}{}", text(&lines.join(",")));
        let blocks = Vec::from_iter(NAMES.into_iter().zip(choices).map(|(name, (first, present))| {
            (name, if first { "start" } else { "end" }, present.then_some("2\n"))
        }));
        let new = edit_together(&blocks, &old);
        let one_by_one = blocks.iter().fold(old.clone(), |text, it| edit_together(&[*it], &text));
        prop_assert_eq!(&new, &one_by_one);
        prop_assert_eq!(restore_together(&NAMES, &old, &new), old);
    }
}
