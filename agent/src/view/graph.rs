//! A manifest as a graph. Each arrow leads from a resource to one that waits for it.

use datum_manifests::{Manifest, Refresh, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum GraphFormat {
    Dot,
    Mermaid,
}

/// Returns each edge as two positions, and the refresh that a change to the first resource
/// triggers.
pub(crate) fn edges(manifest: &Manifest) -> impl Iterator<Item = (usize, usize, Option<Refresh>)> {
    let resources = manifest.resources();
    resources.iter().enumerate().flat_map(move |(later, resource)| {
        resource
            .requires
            .iter()
            .map(move |&first| (first, later, resources[first].refresh_of(later)))
    })
}

pub(crate) fn graph(manifest: &Manifest, format: GraphFormat) -> String {
    // A name has no quote, but a unit's may have a backslash.
    let names =
        manifest.resources().iter().map(|it| printable(&it.reference.to_string()).into_owned());
    match format {
        GraphFormat::Dot => {
            let names =
                Vec::from_iter(names.map(|name| format!("\"{}\"", name.replace('\\', "\\\\"))));
            let edge = |(first, later, refresh): (usize, usize, Option<Refresh>)| {
                let style = refresh.map(|it| format!(" [label=\"{it}\", style=bold, color=red]"));
                format!("  {} -> {}{};\n", names[first], names[later], style.unwrap_or_default())
            };
            let lines: String = names
                .iter()
                .map(|name| format!("  {name};\n"))
                .chain(edges(manifest).map(edge))
                .collect();
            format!("digraph datum {{\n  rankdir=LR;\n  node [shape=box];\n{lines}}}\n")
        }
        GraphFormat::Mermaid => {
            let node = |(at, name): (usize, String)| {
                format!("  n{at}[\"{}\"]\n", name.replace('\\', "#92;").replace('$', "#36;"))
            };
            let edge = |(first, later, refresh): (_, _, Option<Refresh>)| match refresh {
                Some(refresh) => format!("  n{first} ==>|{refresh}| n{later}\n"),
                None => format!("  n{first} --> n{later}\n"),
            };
            ["flowchart LR\n".into()]
                .into_iter()
                .chain(names.enumerate().map(node))
                .chain(edges(manifest).map(edge))
                .collect()
        }
    }
}
