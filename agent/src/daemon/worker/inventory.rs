//! Keeps the versions of the declared packages up to date, for `metrics.detail: inventory`.

use datum_manifests::Kind;

use super::Worker;
use crate::daemon::details;
use crate::settings::Detail;

impl Worker {
    /// Reads the versions again if a pass has looked at a package. `looked_at` is `None` for a full
    /// pass. Returns whether a version has changed.
    pub(super) fn follow_packages(
        &mut self,
        looked_at: Option<impl Iterator<Item = usize>>,
    ) -> bool {
        let Some(manifest) = self.source.manifest() else { return false };
        let is_package = |at: usize| {
            manifest.resources().get(at).is_some_and(|it| it.reference.kind() == Kind::Package)
        };
        if self.settings.detail != Detail::Inventory
            || looked_at.is_some_and(|mut positions| !positions.any(is_package))
        {
            return false;
        }
        // The pass has reported any fault already, and no version is better than an outdated one.
        let versions = details::package_versions(manifest, &self.settings).unwrap_or_default();
        std::mem::replace(&mut self.resources.packages, versions) != self.resources.packages
    }
}
