//! Finds probable mistakes. Loading never infers a dependency, so `validate` warns of missing ones.

use foldhash::{HashMap, HashSet};

use crate::check::Checked;
use crate::diagnostic::{Code, Diagnostic};
use crate::documents::Document;
use crate::fleet::Layer;
use crate::load::Catalog;
use crate::resolve::Resource;
use crate::types::{Claim, Desired, Extent, Kind};
use crate::values::{Invalid, Target, TargetRef};

pub(crate) fn warnings(host: &Checked<'_>) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    let order = expected_order(host, &mut all);
    missing_edges(host, order, &mut all);
    missing_restarts(host, &mut all);
    exposed_secrets(host, &mut all);
    all
}

/// Makes a warning about a resource, unless the resource's `allow` has the code.
fn warning(about: &Document, code: Code, message: Diagnostic) -> Option<Diagnostic> {
    (!about.allowed.has(code)).then(|| message.into_warning(code))
}

/// What a resource that supplies something does to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Supply {
    Defines,
    Masks,
    /// The unit exists without the resource.
    Nothing,
}

impl Supply {
    fn of(resource: &Resource) -> Self {
        let Target::Path(path) = &resource.target else { return Self::Defines };
        let is_drop_in = path.rsplit('/').take(2).any(|name| name.ends_with(".d"));
        match &*resource.desired {
            // To remove a link is usually to unmask a unit.
            desired
                if desired.is_absent()
                    && (is_drop_in || matches!(desired, Desired::Symlink(_))) =>
            {
                Self::Nothing
            }
            Desired::Symlink(link)
                if !is_drop_in && link.target.as_deref() == Some("/dev/null") =>
            {
                Self::Masks
            }
            _ => Self::Defines,
        }
    }
}

/// Warns of a service that should run, although a link masks its unit or its unit's template.
fn masked_service(document: &Document, service: &Resource, link: &Resource) -> Option<Diagnostic> {
    let (unit, masked) = (service.target.name(), link.target.name().rsplit('/').next()?);
    let is_masked = masked == unit || masked == Target::unit_definition(unit).name();
    if !is_masked || service.desired.runs() != Some(true) {
        return None;
    }
    let message = format!("{} should run, but {} masks it", service.reference, link.reference);
    let error = document
        .span
        .error(message)
        .with_help("these two resources contradict each other; change one of them");
    warning(document, Code::MaskedService, error)
}

/// Returns pairs of positions, in which the first resource should be applied before the second.
pub(crate) fn expected_order(
    host: &Checked<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<(usize, usize)> {
    let resources = &host.resources;
    let owners: HashMap<TargetRef<'_>, usize> =
        resources.iter().enumerate().map(|(at, it)| (it.target.borrowed(), at)).collect();
    let supplied: Vec<_> =
        (resources.iter().enumerate()).filter_map(|(at, it)| Some((it.supplies()?, at))).collect();
    let mut suppliers: HashMap<TargetRef<'_>, Vec<usize>> = HashMap::default();
    supplied
        .iter()
        .for_each(|(target, at)| suppliers.entry(target.borrowed()).or_default().push(*at));

    let mut order = Vec::new();
    for (position, resource) in resources.iter().enumerate() {
        let mut directory_found = false;
        resource.desired.uses(&resource.target, &mut |used| {
            // Only the nearest declared directory above a path counts.
            if used.is_path() && directory_found {
                return;
            }
            let owner = owners.get(&used).filter(|&&owner| owner != position);
            directory_found |= used.is_path() && owner.is_some();
            let others =
                owner.map(std::slice::from_ref).or_else(|| suppliers.get(&used).map(Vec::as_slice));
            for &other in others.unwrap_or_default().iter().filter(|&&other| other != position) {
                match owner.map_or_else(|| Supply::of(resources[other]), |_| Supply::Defines) {
                    Supply::Defines => {}
                    Supply::Masks => {
                        let document = host.documents[position];
                        warnings.extend(masked_service(document, resource, resources[other]));
                        continue;
                    }
                    Supply::Nothing => continue,
                }
                match (resource.desired.is_absent(), resources[other].desired.is_absent()) {
                    (false, false) => order.push((other, position)),
                    // A directory can be removed only after its contents.
                    (true, true) if used.is_path() => order.push((position, other)),
                    // A service stops before its unit file is removed, since systemd needs the file
                    // to stop it.
                    (false, true)
                        if resource.desired.runs() == Some(false)
                            && resources[other].target.borrowed().is_path() =>
                    {
                        order.push((position, other))
                    }
                    (false, true) if owner.is_some() || resource.desired.runs() == Some(true) => {
                        let message = format!(
                            "{} needs {}, which is declared absent",
                            resource.reference, resources[other].reference
                        );
                        let document = host.documents[position];
                        let help = "these two resources contradict each other; change one of them";
                        let error = document.span.error(message).with_help(help);
                        warnings.extend(warning(document, Code::NeedsAbsent, error));
                    }
                    _ => {}
                }
            }
        });
    }
    order
}

fn missing_edges(
    host: &Checked<'_>,
    mut order: Vec<(usize, usize)>,
    warnings: &mut Vec<Diagnostic>,
) {
    order.retain(|&(first, later)| {
        let requires =
            |from: usize, other| host.graph.links[from].iter().take(8).any(|it| it.0 == other);
        // A directory may depend on its files, so that it is purged only once they are in place.
        let purges = || {
            host.resources[first].claims().any(|it| matches!(it, Claim::Path(_, Extent::Entries)))
        };
        !(requires(later, first)
            || purges() && host.graph.links[first].iter().any(|it| it.0 == later))
    });
    order.sort_unstable();
    for pairs in order.chunk_by(|a, b| a.0 == b.0) {
        // Each prerequisite gets one search, which ends as soon as all its users are found.
        let (first, mut later): (_, HashSet<_>) =
            (pairs[0].0, pairs.iter().map(|pair| pair.1).collect());
        let (mut stack, mut seen) = (vec![first], HashSet::default());
        while let Some(position) = stack.pop().filter(|_| !later.is_empty()) {
            for &next in host.graph.dependents[position].iter().filter(|&&next| seen.insert(next)) {
                later.remove(&next);
                stack.push(next);
            }
        }
        let first = &host.resources[first].reference;
        warnings.extend(later.into_iter().filter_map(|position| {
            let document = host.documents[position];
            let message = format!(
                "{} probably has to wait for {first}, but doesn't require it",
                document.reference
            );
            let help = format!("add `{first}` to its `requires`");
            warning(document, Code::MissingRequires, document.span.error(message).with_help(help))
        }));
    }
}

fn missing_restarts(host: &Checked<'_>, warnings: &mut Vec<Diagnostic>) {
    for (resource, document) in host.resources.iter().zip(&host.documents) {
        let has_triggers = document.edges.iter().any(|edge| edge.refresh.is_some());
        if resource.is_only_observed && has_triggers {
            let message =
                format!("{} will never be restarted: its policy is observe", resource.reference);
            let error =
                document.span.error(message).with_help("to set only the order, use `requires`");
            warnings.extend(warning(document, Code::NeverRestarted, error));
        } else if resource.desired.rolls_back() && !has_triggers {
            let message = format!("{} has nothing to roll back", resource.reference);
            let help = "name its files in `restartOn` or `reloadOn`";
            let error = document.span.error(message).with_help(help);
            warnings.extend(warning(document, Code::NothingToRollBack, error));
        }
        let kind = resource.reference.kind;
        let is_a_service = kind.can_be_refreshed() && !kind.is_run_by_triggers();
        if !is_a_service || resource.desired.runs() == Some(false) {
            continue;
        }
        let edges = || document.edges.iter().filter(|edge| edge.to.kind.holds_configuration());
        let triggers: HashSet<_> =
            edges().filter(|edge| edge.refresh.is_some()).map(|edge| &edge.to).collect();
        for edge in edges().filter(|edge| !triggers.contains(&edge.to)) {
            let message =
                format!("{} will not be restarted when {} changes", resource.reference, edge.to);
            let help = "if the service reads that file, move it to `restartOn` or `reloadOn`";
            let error = edge.span.error(message).with_help(help);
            warnings.extend(warning(document, Code::MissingRestart, error));
        }
    }
}

/// Warns of sensitive content that everyone can read. A mode beside the content counts as consent,
/// but a mode from another layer was probably meant for other content.
fn exposed_secrets(host: &Checked<'_>, warnings: &mut Vec<Diagnostic>) {
    for (resource, document) in host.resources.iter().zip(&host.documents) {
        let Desired::File(file) = &*resource.desired else { continue };
        if !file.is_sensitive() || file.mode.is_none_or(|mode| mode.bits() & 0o004 == 0) {
            continue;
        }
        let content = Kind::File
            .content_fields()
            .iter()
            .find_map(|field| document.desired.as_ref()?.get(field));
        if let Some(content) = content.filter(|it| !it.span.is_in_file_of(document.span_of("mode")))
        {
            let message =
                format!("everyone will be able to read {}, which is sensitive", resource.reference);
            let error = (content.span.error(message))
                .mark(document.span_of("mode"), "this mode comes from another layer")
                .with_help("declare the `mode` beside the content");
            warnings.extend(warning(document, Code::ReadableSecret, error));
        }
    }
}

impl Catalog {
    /// Returns the warnings about a Layer. `is_used` says whether the Layer selects any host.
    pub(super) fn layer_warnings(&self, layer: &Layer, is_used: bool) -> Vec<Diagnostic> {
        let (Some(fleet), Some(span)) = (&self.fleet, &layer.span) else { return Vec::new() };
        // A misspelt value in `noneOf` would select the hosts that it was meant to rule out.
        let impossible = |(label, value): (&str, &str)| {
            let invalid = match label {
                "datum/host" if !self.hosts.contains_key(value) => {
                    Invalid::new(value, "is not a Host", "check the name")
                }
                _ => fleet.check_label(label, value).err()?,
            };
            Some((Code::ImpossibleMatch, invalid.at(&span.find(value))))
        };
        let unused = (!is_used).then(|| {
            let help = "check the layer's `match`; datum does not check its resources until it \
                matches a host";
            let message = format!("the layer {} matches no host", layer.name);
            (Code::UnusedLayer, span.error(message).with_help(help))
        });
        (layer.values().filter_map(impossible).chain(unused))
            .filter(|(code, _)| !layer.allowed.has(*code))
            .map(|(code, error)| error.into_warning(code))
            .collect()
    }
}
