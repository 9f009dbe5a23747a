//! The variables that Ansible itself gives to a template, made from datum's names and facts.

use std::collections::BTreeMap;

use minijinja::Value;

use super::language::Unavailable;

/// Looks up one of datum's own names, such as `host` or `facts`.
pub(super) type Own<'a> = &'a dyn Fn(&str) -> Option<Value>;
pub(super) type LookUp = fn(&str, Own<'_>) -> Option<Value>;

/// Ansible always defines these. Taking them for undefined would let `default` change the result.
const UNSUPPORTED_NAMES: &str = "hostvars groups group_names play_hosts playbook_dir role_path \
    inventory_dir inventory_file ansible_play_hosts ansible_play_batch ansible_play_name \
    ansible_host ansible_connection \
    ansible_version ansible_check_mode ansible_diff_mode ansible_run_tags template_path \
    template_fullpath template_destpath template_host template_uid template_run_date template_mtime";
const UNSUPPORTED_FACTS: &str = "apparmor cmdline date_time device_links devices dns \
    distribution_minor_version env fibre_channel_wwn form_factor hostnqn is_chroot iscsi_iqn \
    kernel_version loadavg locally_reachable_ips lsb lvm machine_id memfree_mb memory_mb packages \
    proc_cmdline processor processor_cores processor_count processor_threads_per_core python services \
    swapfree_mb swaptotal_mb uptime_seconds user_dir user_gecos user_gid user_id user_shell user_uid";
/// So is every fact whose name starts with one of these.
const UNSUPPORTED_FACT_GROUPS: &str = "bios_ board_ chassis_ distribution_file_ effective_ product_ \
    python_version real_ selinux ssh_host_key_ system_ userspace_ virtualization_tech_";
const UNSUPPORTED_OF_A_MOUNT: &str = "block_available block_size block_total block_used \
    inode_available inode_total inode_used size_available size_total uuid";
const UNSUPPORTED_OF_AN_INTERFACE: &str =
    "active features ipv4_secondaries macaddress module mtu promisc speed type";
const UNSUPPORTED_OF_AN_ADDRESS: &str =
    "alias broadcast gateway macaddress mtu netmask network prefix scope type";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

/// Returns the value of one of Ansible's names.
pub(super) fn variable(name: &str, own: Own<'_>) -> Option<Value> {
    match name {
        "ansible_managed" => Some("Ansible managed".into()),
        "inventory_hostname" => own("host"),
        "inventory_hostname_short" => own("host").map(|it| before_dot(&it)),
        _ if is_among(UNSUPPORTED_NAMES, name) => {
            Some(Unavailable::value(format!("Ansible's `{name}`")))
        }
        _ => fact(name.strip_prefix("ansible_")?, own),
    }
}

/// Returns a fact by the name that it has under `ansible_facts`.
pub(super) fn fact(name: &str, own: Own<'_>) -> Option<Value> {
    let is_in_a_group = UNSUPPORTED_FACT_GROUPS.split(' ').any(|start| name.starts_with(start));
    if is_in_a_group || is_among(UNSUPPORTED_FACTS, name) {
        return Some(Unavailable::value(format!("Ansible's fact `{name}`")));
    }
    convert(name, &own("facts")?)
}

/// Makes a map of the parts that have a value, and of the `unsupported` keys that Ansible has too.
fn partial_map<const N: usize>(parts: [(&str, Option<Value>); N], unsupported: &str) -> Value {
    let known = parts.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let lacking = |key| (key, Unavailable::value(format!("Ansible's fact `{key}`")));
    Value::from_pairs(known.chain(unsupported.split(' ').map(lacking)))
}

fn convert(name: &str, facts: &Value) -> Option<Value> {
    let get = |name| part(facts, name);
    let word = |name| get(name).map(|it| it.to_string());
    let by_family = |debian: &str, red_hat: &str| match &*word("family")? {
        "debian" => Some(Value::from(debian)),
        "redhat" => Some(Value::from(red_hat)),
        _ => None,
    };
    match name {
        "os_family" => by_family("Debian", "RedHat"),
        "pkg_mgr" => by_family("apt", "dnf"),
        "distribution" => Some(distribution(&word("os")?).into()),
        "distribution_version" => get("version"),
        "distribution_major_version" => Some(before_dot(&get("version")?)),
        "distribution_release" => get("codename"),
        "architecture" | "machine" => get("arch"),
        "system" => Some("Linux".into()),
        "service_mgr" => Some("systemd".into()),
        "hostname" => Some(before_dot(&get("hostname")?)),
        "nodename" => get("hostname"),
        "domain" => Some(word("fqdn")?.split_once('.').map_or("", |(_, domain)| domain).into()),
        "fqdn" | "kernel" | "fips" | "local" => get(name),
        "virtualization_type" => Some(match &*word("virtualization")? {
            "none" => "NA".into(),
            "vmware" => "VMware".into(),
            "oracle" => "virtualbox".into(),
            "microsoft" => "VirtualPC".into(),
            "qemu" | "amazon" | "google" => "kvm".into(),
            other => other.into(),
        }),
        "virtualization_role" => {
            Some((if word("virtualization")? == "none" { "NA" } else { "guest" }).into())
        }
        "processor_vcpus" | "processor_nproc" => get("cpus"),
        "memtotal_mb" => get("memoryMiB"),
        "mounts" => {
            let mounts = get("mounts")?;
            let all = mounts.as_object()?.try_iter_pairs()?;
            Some(all.filter_map(|(path, details)| mount(path, &details)).collect())
        }
        "interfaces" => Some(get("interfaces")?.try_iter().ok()?.collect()),
        "default_ipv4" | "default_ipv6" => Some(default_address(facts, &name["default_".len()..])),
        "all_ipv4_addresses" | "all_ipv6_addresses" => {
            let all = addresses(facts, &name["all_".len()..][.."ipv4".len()]).into_iter();
            Some(all.filter(|(interface, _)| *interface != "lo".into()).map(|(_, it)| it).collect())
        }
        _ => interface(name, &get("interfaces").filter(|_| looks_like_an_interface(name))?),
    }
}

fn part(map: &Value, name: &str) -> Option<Value> {
    map.get_attr(name).ok().filter(|it| !it.is_undefined())
}

fn before_dot(value: &Value) -> Value {
    value.to_string().split('.').next().into()
}

/// Ansible lists only the filesystems of devices and of servers.
fn mount(path: Value, details: &Value) -> Option<Value> {
    let is_real =
        |it: &Value| it.as_str().is_some_and(|it| it.starts_with('/') || it.contains(":/"));
    let device = part(details, "device").filter(is_real)?;
    let (kind, options) = (part(details, "type"), part(details, "options"));
    let parts =
        [("mount", Some(path)), ("device", Some(device)), ("fstype", kind), ("options", options)];
    Some(partial_map(parts, UNSUPPORTED_OF_A_MOUNT))
}

fn distribution(id: &str) -> String {
    let irregular = [
        ("rhel", "RedHat"),
        ("centos", "CentOS"),
        ("almalinux", "AlmaLinux"),
        ("ol", "OracleLinux"),
        ("amzn", "Amazon"),
        ("raspbian", "Debian"),
        ("linuxmint", "Linux Mint"),
    ];
    let mut rest = id.chars();
    let capitalized = rest.next().iter().flat_map(|it| it.to_uppercase()).chain(rest).collect();
    irregular.iter().find(|(own, _)| *own == id).map_or(capitalized, |(_, name)| (*name).into())
}

/// Returns each address of one version, such as `ipv4`, after the name of its interface.
fn addresses(facts: &Value, version: &str) -> Vec<(Value, Value)> {
    let interfaces = part(facts, "interfaces").unwrap_or_default();
    let of_interface = |name: Value| {
        let all =
            interfaces.get_item(&name).ok().and_then(|it| part(&it, version)?.try_iter().ok());
        all.into_iter().flatten().map(move |address| (name.clone(), address))
    };
    interfaces.try_iter().into_iter().flatten().flat_map(of_interface).collect()
}

fn default_address(facts: &Value, version: &str) -> Value {
    let Some(address) = part(facts, version) else {
        return Value::from(BTreeMap::<String, Value>::new());
    };
    let owner = addresses(facts, version).into_iter().find(|(_, it)| *it == address);
    let parts = [("address", Some(address)), ("interface", owner.map(|(name, _)| name))];
    partial_map(parts, UNSUPPORTED_OF_AN_ADDRESS)
}

/// Other names, such as `ansible_user`, shouldn't make a manifest depend on the interfaces.
fn looks_like_an_interface(name: &str) -> bool {
    name == "lo" || name.contains(|c: char| c.is_ascii_digit())
}

fn interface(name: &str, interfaces: &Value) -> Option<Value> {
    let device = interfaces.try_iter().ok()?.find(|it| it.to_string().replace('-', "_") == name)?;
    let own = interfaces.get_item(&device).ok()?;
    let entry = |address| partial_map([("address", Some(address))], UNSUPPORTED_OF_AN_ADDRESS);
    let all = |version| part(&own, version).and_then(|it| it.try_iter().ok()).into_iter().flatten();
    let ipv6 = Some(Value::from_iter(all("ipv6").map(entry))).filter(Value::is_true);
    let parts = [("device", Some(device)), ("ipv4", all("ipv4").next().map(entry)), ("ipv6", ipv6)];
    Some(partial_map(parts, UNSUPPORTED_OF_AN_INTERFACE))
}
