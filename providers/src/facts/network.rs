//! The host's names and addresses.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::Failure;

/// These addresses are reserved for documentation, so only a default route leads to them.
pub(super) const SOME_IPV4: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 254));
pub(super) const SOME_IPV6: IpAddr =
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 1));

/// Returns the address that the kernel would send from. Connecting a UDP socket sends nothing.
pub(super) fn source_address(destination: IpAddr) -> Option<String> {
    let any: IpAddr = match destination {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((destination, 9)).ok()?;
    let source = socket.local_addr().ok()?.ip();
    (source != any).then(|| source.to_string())
}

#[derive(Default, Serialize)]
struct Addresses {
    ipv4: Vec<Ipv4Addr>,
    ipv6: Vec<Ipv6Addr>,
}

pub(super) fn interfaces() -> Result<Value, Failure> {
    let all =
        nix::ifaddrs::getifaddrs().map_err(|errno| Failure::io("list the interfaces", errno))?;
    let mut by_name = BTreeMap::<_, Addresses>::new();
    for entry in all {
        let (addresses, address) =
            (by_name.entry(entry.interface_name).or_default(), entry.address);
        addresses.ipv4.extend(address.and_then(|it| Some(it.as_sockaddr_in()?.ip())));
        addresses.ipv6.extend(address.and_then(|it| Some(it.as_sockaddr_in6()?.ip())));
    }
    Ok(json!(by_name))
}

/// Finds the host's name with its domain in the text of /etc/hosts, or else returns the bare name.
pub(super) fn full_name<'a>(hostname: &'a str, hosts: &'a str) -> &'a str {
    let names_on =
        |line: &'a str| line.split('#').next().unwrap_or(line).split_whitespace().skip(1);
    let is_own = |name: &&str| name.split_once('.').is_some_and(|(first, _)| first == hostname);
    let as_an_alias = || {
        let lines = hosts.lines().filter(|line| names_on(line).any(|name| name == hostname));
        let mut canonical = lines.filter_map(|line| names_on(line).next());
        canonical.find(|name| name.contains('.') && !name.starts_with("localhost"))
    };
    match hostname.contains('.') {
        true => hostname,
        false => {
            hosts.lines().flat_map(names_on).find(is_own).or_else(as_an_alias).unwrap_or(hostname)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::full_name;

    #[test]
    fn the_full_name_comes_from_the_hosts_file() {
        for (hostname, hosts, expected) in [
            ("web", "127.0.1.1\tweb.example.com web\n", "web.example.com"),
            ("web", "10.0.0.1 web web.example.com\n", "web.example.com"),
            ("web", "10.0.0.1 node7.example.com web\n", "node7.example.com"),
            ("web", "127.0.0.1 localhost.localdomain web\n# 10.0.0.1 web.old\n", "web"),
            ("web", "10.0.0.2 web2.example.com\n", "web"),
            ("web.example.org", "10.0.0.1 other.example.com web.example.org\n", "web.example.org"),
        ] {
            assert_eq!(full_name(hostname, hosts), expected, "{hosts}");
        }
    }
}
