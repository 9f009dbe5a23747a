//! The address and digest of a download.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Invalid};

/// Content that the host downloads.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fetch {
    /// Required. An `https://` or `http://` address.
    pub url: String,
    /// Required. The digest of the installed file. With `member`, that is not the archive's digest.
    pub sha256: Digest,
    /// The path of the file in the .tar.gz at `url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

impl Fetch {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        let rest = ["https://", "http://"].iter().find_map(|scheme| self.url.strip_prefix(scheme));
        let authority = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
        if authority.contains('@') {
            return Err(Invalid::new(
                "url",
                "holds a login",
                "it would show in every plan; publish the file where none is needed",
            ));
        }
        if authority.is_empty() || !self.url.chars().all(|c| c.is_ascii_graphic()) {
            let help = "start it with `https://`, and spell a space or another letter with `%`";
            return Err(Invalid::new(&self.url, "is not a URL to download from", help));
        }
        Ok(())
    }
}
