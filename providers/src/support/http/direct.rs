//! A client for a service of the site's own, which may have its own certificate authority.

use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts};

use crate::failure::Failure;

/// Returns a client that uses no proxy and follows no redirect. It trusts `authority` in place of
/// the host's authorities. `identity` is its own certificate and key. All three are PEM.
pub fn direct_client(
    timeout: Duration,
    authority: Option<&[u8]>,
    identity: Option<(&[u8], &[u8])>,
) -> Result<ureq::Agent, Failure> {
    let roots = match authority {
        Some(pem) => RootCerts::new_with_certs(&for_ureq(&certificates(pem, "authority's")?)),
        None => RootCerts::PlatformVerifier,
    };
    let own = identity.map(|(chain, key)| client_certificate(chain, key)).transpose()?;
    Ok(super::config(timeout, roots, own).proxy(None).max_redirects(0).build().into())
}

fn certificates(pem: &[u8], whose: &str) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    (all.ok().filter(|all| !all.is_empty()))
        .ok_or_else(|| Failure::new(format!("the {whose} certificate is not in the PEM format")))
}

fn for_ureq(chain: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    chain.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn client_certificate(chain: &[u8], key: &[u8]) -> Result<ClientCert, Failure> {
    let chain = certificates(chain, "client's")?;
    let parsed = PrivateKeyDer::from_pem_slice(key).ok().zip(PrivateKey::from_pem(key).ok());
    let (der, key) =
        parsed.ok_or_else(|| Failure::new("the client's key is not an unencrypted PEM key"))?;
    // ureq would panic on a pair that rustls refuses.
    CertifiedKey::from_der(chain.clone(), der, &super::cryptography()).map_err(|error| {
        Failure::new(format!("the client's certificate and key can't be used: {error}"))
    })?;
    Ok(ClientCert::new_with_certs(&for_ureq(&chain), key))
}
