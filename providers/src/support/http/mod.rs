//! The one HTTP client. It trusts the host's own certificate authorities.

mod direct;
mod proxy;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fluent_uri::{Uri, UriRef};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use ureq::Body;
use ureq::config::ConfigBuilder;
use ureq::http::Response;
use ureq::tls::{ClientCert, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub use self::direct::direct_client;

const MAX_REDIRECTS: usize = 10;
/// Servers put these bytes in a `Location`, although no URL may hold them.
const FORBIDDEN: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Requests a URL, and follows redirects as curl does. Each request takes its own proxy from the
/// environment. `timeout` is for the whole, with the last answer's body.
pub fn get(url: &str, timeout: Duration) -> Result<Response<Body>, ureq::Error> {
    let (mut url, started, client) = (url.to_owned(), Instant::now(), client(timeout));
    for _ in 0..=MAX_REDIRECTS {
        let proxy = proxy::for_url(&url, &|name| std::env::var(name).ok())?;
        let config = client.get(&url).config().max_redirects(0).proxy(proxy);
        let left = timeout.saturating_sub(started.elapsed());
        let response = config.timeout_global(Some(left)).build().call()?;
        match response.headers().get("location").filter(|_| response.status().is_redirection()) {
            Some(location) => url = resolve(&url, location.as_bytes())?,
            None => return Ok(response),
        }
    }
    Err(ureq::Error::TooManyRedirects)
}

fn resolve(base: &str, location: &[u8]) -> io::Result<String> {
    let resolved = || {
        let (base, location) = (encode(base.as_bytes()), encode(location));
        let base = Uri::parse(base.split('#').next()?).ok()?;
        let location = UriRef::parse(location.split('#').next()?).ok()?;
        Some(location.resolve_against(&base).ok()?.into_string())
    };
    let location = location.escape_ascii();
    resolved()
        .ok_or_else(|| io::Error::other(format!("it redirects to `{location}`, which is no URL")))
}

/// Brackets may stand only around an IPv6 address, so those after the host are encoded too.
fn encode(url: &[u8]) -> String {
    let url = percent_encode(url.trim_ascii(), FORBIDDEN).to_string();
    // A `%` that starts no escape stands for itself.
    let is_escape =
        |rest: &&str| rest.get(..2).is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
    let mut parts = url.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    let url =
        parts.fold(first, |url, rest| url + if is_escape(&rest) { "%" } else { "%25" } + rest);
    let host = url.find("//[").and_then(|start| Some(start + url[start..].find(']')? + 1));
    let (start, rest) = url.split_at(host.unwrap_or(0));
    start.to_owned() + &rest.replace('[', "%5B").replace(']', "%5D")
}

/// A status that isn't success is for the caller to explain.
pub fn client(timeout: Duration) -> ureq::Agent {
    config(timeout, RootCerts::PlatformVerifier, None).build().into()
}

fn config(
    timeout: Duration,
    roots: RootCerts,
    own: Option<ClientCert>,
) -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .client_cert(own)
        .unversioned_rustls_crypto_provider(Arc::new(cryptography()));
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        .user_agent(concat!("datum/", env!("CARGO_PKG_VERSION")))
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the other provider is several times its size"
)]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_read_as_servers_write_it() {
        for (location, expected) in [
            ("http://b/my tool", "http://b/my%20tool"),
            ("../caf\u{e9}?a[]=1|2#top", "https://a/caf%C3%A9?a%5B%5D=1%7C2"),
            ("//[::1]:8080/already%20encoded ", "https://[::1]:8080/already%20encoded"),
            ("100%.txt", "https://a/x/100%25.txt"),
            ("?page=2", "https://a/x/y?page=2"),
        ] {
            assert_eq!(resolve("https://a/x/y?q", location.as_bytes()).unwrap(), expected);
        }
    }
}
