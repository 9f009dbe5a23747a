//! A provider and a pass as another crate wrote them for the first release.

use std::path::Path;

use datum_manifests::{Kind, Manifest, Resource, Target};
use datum_providers::import::Draft;
use datum_providers::{
    ApplyContext, Change, Checkpoint, Cue, Displaced, Failure, Forecast, Interruption, Observation,
    Operation, Options, Outcome, Pass, Provider, Providers, Reach, Watch,
};

struct OldPass;

impl Pass for OldPass {
    fn keep(&self, _: Displaced<'_>) -> Result<(), Failure> {
        Ok(())
    }
    fn sync_kept(&self) -> Result<(), Failure> {
        Ok(())
    }
    fn progress(&self, _: &str) {}
    fn is_stopping(&self) -> bool {
        true
    }
}

struct OldProvider;

impl Provider for OldProvider {
    fn name(&self) -> &'static str {
        "old"
    }
    fn reach(&self) -> Reach {
        Reach::Target
    }
    fn observe(&self, _: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        vec![Ok(Observation::present())]
    }
    fn forecast(&self, _: &[Change<'_>]) -> Vec<Forecast> {
        vec![Forecast::default()]
    }
    fn apply(&self, _: &[Change<'_>], _: &dyn Pass) -> Vec<Outcome> {
        vec![Ok(Vec::new())]
    }
    fn recover(&self, _: &dyn Pass) -> Result<Option<String>, Failure> {
        Ok(None)
    }
    fn cues(&self, _: &Resource, _: &Target) -> Vec<Cue> {
        vec![Cue::Unit("cues".into())]
    }
    fn busy(&self) -> Option<String> {
        None
    }
    fn remember(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }
    fn content(&self, _: &Resource, _: u64) -> Option<Vec<u8>> {
        None
    }
    fn checkpoint(&self, _: &Change<'_>, _: &Path) -> Result<Vec<Checkpoint>, Failure> {
        Err(Failure::new("checkpoint"))
    }
    fn restore(&self, _: &Checkpoint, _: &Path, _: &dyn Pass) -> Result<(), Failure> {
        Err(Failure::new("restore"))
    }
    fn stamp(&self, _: &Resource) -> String {
        "stamp".into()
    }
    fn list(&self, _: Kind) -> Result<Vec<String>, Failure> {
        Err(Failure::new("list"))
    }
    fn adopt(&self, _: &Resource, _: &mut Draft, _: bool) -> Result<(), Failure> {
        Err(Failure::new("adopt"))
    }
    fn chore_after(&self, _: &Resource, _: &Target) -> Option<&'static str> {
        Some("chore")
    }
    fn do_chore(&self, chore: &str) -> Result<(), Failure> {
        Err(Failure::new(chore))
    }
}

#[test]
fn the_new_interface_calls_the_old_overrides() {
    let (provider, context): (&dyn Provider, &dyn ApplyContext) = (&OldProvider, &OldPass);
    let resource = Resource::pinned_package("nginx", "1");
    let change = Change::new(&resource, Operation::Create, Vec::new(), None);
    let checkpoint = serde_json::from_str(r#"{"path": "/a", "held": null}"#).unwrap();
    let copies = Path::new("unused");
    assert_eq!(provider.watches(&resource, &resource.target), [Watch::Unit("cues".into())]);
    assert_eq!(provider.take_checkpoints(&[change], copies), [Err(Failure::new("checkpoint"))]);
    assert_eq!(provider.roll_back(&[checkpoint], copies, context), Err(Failure::new("restore")));
    assert_eq!(provider.input_fingerprint(&resource), "stamp");
    assert_eq!(provider.list_targets(Kind::Package), Err(Failure::new("list")));
    assert_eq!(provider.import(&resource, &mut Draft::default(), true), Err(Failure::new("adopt")));
    assert_eq!(provider.follow_up_after(&resource, &resource.target), Some("chore"));
    assert_eq!(provider.run_follow_up("reload"), Err(Failure::new("reload")));
    assert_eq!(context.may_begin(), Err(Interruption::Stopping));
}

#[test]
fn the_old_methods_reach_the_built_in_providers() {
    let state = tempfile::tempdir().unwrap();
    let (manifest, options) = (Manifest::default(), Options::new(state.path().into()));
    let providers = Providers::of_this_host(&manifest, &options);
    let path = state.path().join("file");
    let file = Resource::probe(Kind::File, path.to_str().unwrap()).unwrap();
    let provider = providers.get(Kind::File).unwrap();
    assert!(provider.cues(&file, &file.target).contains(&Cue::Path(path)));
    let change = Change::new(&file, Operation::Create, vec!["state"], None);
    assert_eq!(provider.checkpoint(&change, state.path()).unwrap().len(), 1);
}
