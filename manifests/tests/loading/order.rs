//! The order of a pass.

use datum_manifests::Manifest;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{doc, load, load_files};

const TYPES: [(&str, &str); 5] = [
    ("Service", "{enabled: true}"),
    ("File", "{path: /NAME}"),
    ("User", "{}"),
    ("Directory", "{path: /NAME}"),
    ("Package", "{}"),
];

fn names(manifest: &Manifest) -> Vec<String> {
    manifest.resources().iter().map(|resource| resource.reference.to_string()).collect()
}

#[test]
fn ties_go_by_type_and_then_by_target() {
    let text = [
        ("Service", "a", "{enabled: no}"),
        ("File", "a", "{path: /z}"),
        ("File", "z", "{path: /a}"),
        ("Package", "z", "{}"),
    ];
    let manifest =
        load(&text.map(|(kind, name, desired)| doc(kind, name, desired)).concat()).unwrap();
    assert_eq!(names(&manifest), ["Package[z]", "File[z]", "File[a]", "Service[a]"]);
    assert_eq!(manifest.batches(), [0..1, 1..3, 3..4]);
}

#[test]
fn a_long_chain_overflows_no_stack() {
    let link =
        |n: usize| doc("User", &format!("u{n}"), &format!("{{}}\nrequires: User[u{}]", n + 1));
    let text = (0..20_000).map(link).collect::<String>() + &doc("User", "u20000", "{}");
    assert_eq!(load(&text).unwrap().batches().len(), 20_001);
}

/// For each resource, its type and the earlier ones that it requires; and an order for the documents.
fn graphs() -> impl Strategy<Value = (Vec<(usize, Vec<usize>)>, Vec<usize>)> {
    (1..25_usize).prop_flat_map(|size| {
        let node =
            |n| (0..TYPES.len(), prop::sample::subsequence(Vec::from_iter(0..n), 0..=n.min(4)));
        (Vec::from_iter((0..size).map(node)), Just(Vec::from_iter(0..size)).prop_shuffle())
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_order_respects_every_edge_and_ignores_the_layout((nodes, shuffled) in graphs()) {
        let reference = |n: usize| format!("{}[r{n}]", TYPES[nodes[n].0].0);
        let document = |n: usize| {
            let ((kind, desired), name) = (TYPES[nodes[n].0], format!("r{n}"));
            let requires = Vec::from_iter(nodes[n].1.iter().map(|&to| reference(to)));
            doc(kind, &name, &format!("{}\nrequires: {requires:?}", desired.replace("NAME", &name)))
        };
        let manifest = load(&(0..nodes.len()).map(document).collect::<String>()).unwrap();
        let order = names(&manifest);
        let batch_of = |n| {
            let position = order.iter().position(|name| *name == reference(n)).unwrap();
            manifest.batches().iter().position(|batch| batch.contains(&position)).unwrap()
        };
        for (n, (_, requires)) in nodes.iter().enumerate() {
            prop_assert!(requires.iter().all(|&to| batch_of(to) < batch_of(n)));
        }

        let (first, second) = shuffled.split_at(shuffled.len() / 2);
        let [first, second] = [first, second].map(|part| part.iter().copied().map(document).collect::<String>());
        let again = load_files(&[("z.yaml", first.as_bytes()), ("a/b.yaml", second.as_bytes())]).unwrap();
        prop_assert_eq!((names(&again), again.batches(), again.digest()), (order.clone(), manifest.batches(), manifest.digest()));
    }
}
