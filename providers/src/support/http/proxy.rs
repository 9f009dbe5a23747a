//! Chooses a proxy from the environment, by the rules in curl(1).

use std::io;
use std::net::IpAddr;

use ipnet::IpNet;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

type Environment<'a> = dyn Fn(&str) -> Option<String> + 'a;

pub(super) fn for_url(url: &str, environment: &Environment<'_>) -> io::Result<Option<Proxy>> {
    let first_set = |names: &[&'static str]| {
        let value = |name| environment(name).filter(|it| !it.is_empty());
        names.iter().find_map(|&name| Some((name, value(name)?)))
    };
    // A URL that can't be read gets its error from the request.
    let Ok(url) = url.parse::<Uri>() else { return Ok(None) };
    let exempt = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    if is_exempt(url.host().unwrap_or_default(), &exempt) {
        return Ok(None);
    }
    let chosen = match url.scheme_str() {
        Some("https") => first_set(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
        // `HTTP_PROXY` is ignored, because a web server sets it from a request's header.
        _ => first_set(&["http_proxy", "all_proxy", "ALL_PROXY"]),
    };
    let Some((name, value)) = chosen else { return Ok(None) };
    let is_supported =
        |it: &Proxy| matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    // The value may hold a password, so the error leaves it out.
    let error = || io::Error::other(format!("${name} is not the URL of an HTTP or HTTPS proxy"));
    Proxy::new(&value).ok().filter(is_supported).map(Some).ok_or_else(error)
}

fn is_exempt(host: &str, list: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let matches = |entry: &str| match host.parse::<IpAddr>() {
        Ok(address) => {
            entry.parse() == Ok(address)
                || entry.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
        }
        Err(_) => {
            let domain = entry.trim_start_matches('*').trim_matches('.').to_ascii_lowercase();
            host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    list.trim() == "*" || list.split([',', ' ']).any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_follows_the_scheme_and_the_exemptions() {
        for (url, variables, expected) in [
            ("https://a/", "http_proxy=plain", None),
            ("http://a/", "HTTPS_PROXY=secure HTTP_PROXY=upper", None),
            ("http://a/", "ALL_PROXY=all http_proxy=plain HTTPS_PROXY=secure", Some("plain")),
            ("https://a/", "ALL_PROXY=all HTTPS_PROXY=upper https_proxy=lower", Some("lower")),
            ("https://a/", "ALL_PROXY=all https_proxy=", Some("all")),
            ("https://www.Example.org:8443/", "all_proxy=all no_proxy=a,example.org", None),
            ("https://example.org/", "all_proxy=all NO_PROXY=.example.org", None),
            ("https://notexample.org/", "all_proxy=all no_proxy=example.org,", Some("all")),
            ("http://10.1.2.3/", "all_proxy=all no_proxy=10.0.0.0/8", None),
            ("http://10.1.2.3/", "all_proxy=all no_proxy=2.3", Some("all")),
            ("http://[::1]/", "all_proxy=all no_proxy=::1", None),
            ("http://a/", "all_proxy=all no_proxy=*", None),
        ] {
            let environment = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
                    .map(String::from)
            };
            let proxy = for_url(url, &environment).unwrap();
            assert_eq!(proxy.as_ref().map(Proxy::host), expected, "{url} {variables}");
        }
        assert!(
            for_url("http://a/", &|name| (name == "all_proxy").then(|| "socks5://b".into()))
                .is_err()
        );
    }
}
