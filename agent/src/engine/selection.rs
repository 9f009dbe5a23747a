//! `--only`: the resources that may change. The rest are still compared, so that the saved report
//! is true of the whole host.

use datum_manifests::{Manifest, Reference, Resource};
use datum_providers::Failure;

/// The selection, by position in the manifest. Without a list, every resource is selected.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection(Option<Vec<bool>>);

impl Selection {
    /// The references, all that they require, and what they trigger.
    pub(crate) fn of(manifest: &Manifest, references: &[Reference]) -> Result<Self, Failure> {
        match references.iter().find(|it| positions(manifest, it).next().is_none()) {
            None => Ok(Self::of_remaining(manifest, references)),
            Some(unknown) => {
                Err(Failure::new(format!("{unknown} is not declared for {}", manifest.host()))
                    .help("`datum render` lists a host's resources"))
            }
        }
    }

    /// Like [`Self::of`], for a later round, whose facts may have left some resources out.
    pub(crate) fn of_remaining(manifest: &Manifest, references: &[Reference]) -> Self {
        if references.is_empty() {
            return Self::default();
        }
        let resources = manifest.resources();
        let named = Vec::from_iter(references.iter().flat_map(|it| positions(manifest, it)));
        let mut selected = vec![false; resources.len()];
        named.iter().for_each(|&at| selected[at] = true);
        // A resource comes after all that it requires.
        for (index, resource) in resources.iter().enumerate().rev() {
            if selected[index] {
                resource.requires.iter().for_each(|&at| selected[at] = true);
            }
        }
        let mut selection = Self(Some(selected));
        named.iter().for_each(|&at| selection.follow(&resources[at]));
        selection
    }

    pub(crate) fn has(&self, index: usize) -> bool {
        self.0.as_ref().is_none_or(|selected| selected[index])
    }

    /// Takes in what a change to this resource restarts, but not what that requires in turn.
    pub(super) fn follow(&mut self, changed: &Resource) {
        if let Some(selected) = &mut self.0 {
            changed.triggers.iter().for_each(|&(debtor, _)| selected[debtor] = true);
        }
    }
}

/// The resource that a reference names, or the members of the list that it names.
fn positions(manifest: &Manifest, reference: &Reference) -> impl Iterator<Item = usize> {
    let resources = manifest.resources().iter().enumerate();
    resources
        .filter(move |(_, it)| {
            it.reference == *reference || it.listed_in.as_deref() == Some(reference)
        })
        .map(|(position, _)| position)
}
