//! The address and digest of a download.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Invalid};

/// Content that the host downloads.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Written", rename_all = "camelCase")]
#[non_exhaustive]
pub struct Fetch {
    pub url: String,
    /// The digest of the installed file. With `archive_sha256` that isn't known, and this is a
    /// digest of the archive's digest and the member's name.
    pub sha256: Digest,
    /// The path of the file in the archive at `url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive_sha256: Option<Digest>,
}

/// Content that the host downloads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    /// Required. An `https://` or `http://` address.
    url: String,
    /// The digest of the installed file. With `member`, that is not the archive's digest.
    sha256: Option<Digest>,
    /// The digest of the archive, in place of `sha256`.
    archive_sha256: Option<Digest>,
    /// The path of the file in the archive at `url`.
    member: Option<String>,
}

impl TryFrom<Written> for Fetch {
    type Error = &'static str;

    fn try_from(
        Written { url, sha256, archive_sha256, member }: Written,
    ) -> Result<Self, &'static str> {
        let sha256 = match (sha256, archive_sha256, &member) {
            (Some(digest), None, _) => digest,
            (None, Some(archive), Some(name)) => {
                Digest::of_all([archive, Digest::of(name.as_bytes())])
            }
            (None, Some(_), None) => {
                return Err("`member` is missing\nname the file to take from the archive");
            }
            (None, None, _) => return Err("`sha256` is missing\nadd it, or `archiveSha256`"),
            (Some(_), Some(_), _) => {
                return Err("`sha256` and `archiveSha256` can't both be given\nkeep one");
            }
        };
        Ok(Self { url, sha256, member, archive_sha256 })
    }
}

impl Fetch {
    pub(crate) fn check_url(url: &str) -> Result<(), Invalid> {
        let rest = ["https://", "http://"].iter().find_map(|scheme| url.strip_prefix(scheme));
        let authority = rest.and_then(|rest| rest.split('/').next()).unwrap_or_default();
        if authority.contains('@') {
            return Err(Invalid::new(
                "url",
                "holds a login",
                "the login would show in every plan; publish the file at a URL that needs no login",
            ));
        }
        if authority.is_empty() || !url.chars().all(|c| c.is_ascii_graphic()) {
            let help = "start the URL with `https://`, and encode spaces and non-ASCII characters \
                with `%`";
            return Err(Invalid::new(url, "is not a URL to download from", help));
        }
        Ok(())
    }
}
