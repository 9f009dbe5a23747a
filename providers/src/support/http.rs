//! The one HTTP client. It trusts the host's own certificate authorities.

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

/// A status that isn't success is for the caller to explain.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the other provider is several times its size"
)]
pub fn client(timeout: Duration) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .user_agent(concat!("datum/", env!("CARGO_PKG_VERSION")));
    config.build().into()
}
