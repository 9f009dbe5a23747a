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
        if references.is_empty() {
            return Ok(Self::default());
        }
        let resources = manifest.resources();
        let mut named = Vec::new();
        for reference in references {
            let is_it = |&at: &usize| {
                resources[at].reference == *reference
                    || resources[at].listed_in.as_deref() == Some(reference)
            };
            let before = named.len();
            named.extend((0..resources.len()).filter(is_it));
            if named.len() == before {
                return Err(Failure::new(format!(
                    "{reference} is not declared for {}",
                    manifest.host()
                ))
                .help("`datum render` lists a host's resources"));
            }
        }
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
        Ok(selection)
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
