//! `agent.yaml` as it is written. Every key is optional, and each value is checked on its own.

use std::net::SocketAddr;
use std::str::FromStr;

use bytesize::ByteSize;
use datum_manifests::{AbsolutePath, Period, printable};
use serde::{Deserialize, Deserializer, Serialize};

use super::host_name::HostFrom;
use crate::bundle::Name;
use crate::report::Mode;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub(super) host: Option<Parsed<HostName>>,
    #[serde(rename = "hostFrom")]
    pub(super) host_from: Option<HostFrom>,
    pub(super) source: Source,
    pub(super) trust: Trust,
    pub(super) reconciliation: Reconciliation,
    pub(super) maintenance: super::maintenance::Written,
    pub(super) secrets: Secrets,
    pub(super) metrics: Metrics,
    pub(super) state: Option<AbsolutePath>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Source {
    pub(super) path: Option<AbsolutePath>,
    pub(super) url: Option<String>,
    pub(super) package: Option<Parsed<Name>>,
    pub(super) branch: Option<String>,
    pub(super) credential: Option<AbsolutePath>,
    pub(super) fetch_timeout: Option<Period>,
    pub(super) max_repository_size: Option<Parsed<Size>>,
    pub(super) max_source_size: Option<Parsed<Size>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Trust {
    pub(super) require: Option<Require>,
    pub(super) signers: Option<AbsolutePath>,
    pub(super) keyring: Option<AbsolutePath>,
    pub(super) tag_pattern: Option<String>,
    pub(super) require_descendant: Option<bool>,
    pub(super) strict_paths: Option<bool>,
    pub(super) commands: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Reconciliation {
    pub(super) mode: Option<Mode>,
    pub(super) interval: Option<Period>,
    pub(super) splay: Option<Period>,
    pub(super) timeout: Option<Period>,
    pub(super) action_timeout: Option<Period>,
    pub(super) watch: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Secrets {
    #[serde(rename = "provider")]
    _provider: Option<SecretProvider>,
    pub(super) path: Option<AbsolutePath>,
    pub(super) identity: Option<AbsolutePath>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SecretProvider {
    File,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Metrics {
    pub(super) listen: Option<Parsed<Listen>>,
    pub(super) textfile: Option<AbsolutePath>,
    pub(super) detail: Option<Detail>,
}

/// How much the metrics say about single resources. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Detail {
    None,
    Problems,
    Inventory,
}

/// The signature that a Git revision needs in order to be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Require {
    SignedCommit,
    SignedTag,
    None,
}

/// A value read through `FromStr`. The second line of its error is the help.
pub(super) struct Parsed<T>(pub(super) T);

impl<'de, T: FromStr<Err = &'static str>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        text.parse()
            .map(Self)
            .map_err(|why| serde::de::Error::custom(format!("`{}` {why}", printable(&text))))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct HostName(pub(crate) String);

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = |c: char| c.is_alphanumeric() || "._+-".contains(c);
        if text.starts_with(char::is_alphanumeric) && text.chars().all(allowed) {
            return Ok(Self(text.into()));
        }
        Err("is not a host's name\nstart with a letter or digit, and use only those and . _ + -")
    }
}

pub(super) struct Size(pub(super) u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.parse().map(|ByteSize(bytes)| bytes).ok().filter(|&bytes| bytes > 0);
        size.map(Self).ok_or("is not a size\nwrite a number and a unit, such as `512MiB` or `1GiB`")
    }
}

pub(super) struct Listen(pub(super) Option<SocketAddr>);

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "none" {
            return Ok(Self(None));
        }
        let address = text.replacen("localhost:", "127.0.0.1:", 1).parse();
        address
            .map(|address| Self(Some(address)))
            .map_err(|_| "is not an address\nwrite an IP address and a port, such as `127.0.0.1:10056`, or `none`")
    }
}
