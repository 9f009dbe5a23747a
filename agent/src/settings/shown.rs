//! The settings in force, in the shape of `agent.yaml`.

use bytesize::ByteSize;
use datum_manifests::Period;
use datum_providers::Failure;
use serde_json::{Value, json};

use super::Settings;

impl Settings {
    /// Returns every dotted key with its value, in the order of the manual.
    pub(crate) fn resolved(&self) -> Result<Vec<(&'static str, Value)>, Failure> {
        let (git, size) = (&self.git, |bytes| json!(ByteSize(bytes).to_string()));
        let path = |path: Option<&std::path::Path>| json!(path.map(|it| it.to_string_lossy()));
        let mut all = vec![
            ("host", json!(self.host()?)),
            ("hostFrom", json!(self.host_from)),
            ("source.path", path((!self.has_remote()).then(|| self.source_path()))),
            ("source.url", json!(git.url)),
            ("source.package", json!(self.package)),
            ("source.branch", json!(git.branch)),
            ("source.credential", path(git.credential.as_deref())),
            ("source.fetchTimeout", json!(Period(git.fetch_timeout))),
            ("source.maxRepositorySize", size(git.max_size)),
            ("source.maxSourceSize", size(self.max_source_size)),
            ("trust.require", json!(git.require)),
            ("trust.signers", path(Some(&git.signers))),
            ("trust.keyring", path(git.keyring.as_deref())),
            ("trust.tagPattern", json!(git.tag_pattern)),
            ("trust.requireDescendant", json!(git.require_descendant)),
            ("trust.strictPaths", json!(self.strict_paths)),
            ("trust.commands", json!(self.allows_commands)),
            ("reconciliation.mode", json!(self.mode)),
            ("reconciliation.interval", json!(Period(self.interval))),
            ("reconciliation.splay", json!(Period(self.splay()))),
            ("reconciliation.timeout", json!(Period(self.timeout))),
            ("reconciliation.actionTimeout", json!(Period(self.action_timeout))),
            ("reconciliation.watch", json!(self.watch)),
            ("secrets.provider", json!("file")),
            ("secrets.path", path(Some(&self.secrets))),
            ("secrets.identity", path(Some(self.identity()))),
            ("metrics.listen", json!(self.listen.map_or("none".into(), |it| it.to_string()))),
            ("metrics.textfile", path(self.textfile.as_deref())),
            ("metrics.detail", json!(self.detail)),
            ("state", path(Some(&self.state()?))),
        ];
        all.extend(self.maintenance.resolved());
        Ok(all)
    }
}
