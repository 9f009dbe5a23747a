//! Works out what the agent has to watch.

use std::path::PathBuf;

use datum_providers::{Providers, Watch, deadline};

use super::Worker;
use crate::bundle;
use crate::daemon::scheduler::Event;
use crate::daemon::watch::{Concern, Interests, through_links};
use crate::source::Snapshot;

impl Worker {
    pub(super) fn renew_watches(&mut self) {
        let mut interests = Interests::default();
        interests.add(Watch::Path(self.shared.state.pause_path()), Concern::Wake);
        interests.add(Watch::Path(self.shared.state.agent_lock_path()), Concern::Wake);
        if self.settings.watch {
            self.add_source(&mut interests);
            self.add_resources(&mut interests);
        }
        for concern in self.watches.renew(interests, &mut self.problems) {
            if let Concern::Resource(index) = concern {
                self.schedule(Event::Touched(index));
            }
        }
    }

    fn add_source(&self, interests: &mut Interests) {
        let source: PathBuf = match self.settings.git.url {
            // The only local changes to a Git source are a reset and a manual pass.
            Some(_) => Snapshot::record_path(&self.shared.state),
            None => self.settings.source_path().into(),
        };
        let subject = format!("the source {}", source.display());
        let written: Vec<_> = self.source.links.iter().cloned().chain([source.clone()]).collect();
        let to_resolve = written.clone();
        let resolve = move || to_resolve.iter().flat_map(|path| through_links(path)).collect();
        // If the source does not answer, reading it fails too, and that failure is reported.
        let resolved = datum_providers::mounts::with_deadline(
            &source,
            &subject,
            deadline::short_wait(),
            resolve,
        );
        for path in resolved.unwrap_or(written) {
            interests.add(Watch::Path(path), Concern::Source);
        }
        if self.settings.may_use_a_bundle() {
            interests.add(Watch::Path(bundle::DIRECTORY.into()), Concern::Source);
            interests.add(Watch::Entries(bundle::DIRECTORY.into()), Concern::Source);
            for name in bundle::directories() {
                interests.add(Watch::Path(bundle::index_path(&name)), Concern::Source);
            }
        }
    }

    fn add_resources(&self, interests: &mut Interests) {
        let (Some(manifest), Ok(options)) =
            (self.source.manifest(), self.settings.provider_options())
        else {
            return;
        };
        let providers = Providers::of_this_host(manifest, &options);
        for (index, resource) in manifest.resources().iter().enumerate() {
            let Ok(provider) = providers.get(resource.reference.kind()) else { continue };
            let real = self.resources.identities.get(&index).unwrap_or(&resource.target);
            for watch in provider.watches(resource, real) {
                interests.add(watch, Concern::Resource(index));
            }
        }
    }
}
