//! Reads the facts of this host. Nothing here changes the host, or asks a name service.

mod local;
mod network;

use std::time::Duration;

use datum_manifests::FactSource;
use nix::unistd::{SysconfVar, sysconf};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::os_release::OsRelease;
use crate::{command, mount_table, mounts, package};

/// The facts of the machine that this program runs on.
#[derive(Debug)]
pub struct ThisHost {
    timeout: Duration,
}

impl ThisHost {
    /// `timeout` is how long a program such as dpkg-query may take.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout }
    }

    fn fact(&self, name: &str) -> Result<Value, Failure> {
        let system =
            nix::sys::utsname::uname().map_err(|errno| Failure::io("call uname", errno))?;
        let hostname = system.nodename().to_string_lossy();
        Ok(match name {
            "os" => OsRelease::read()?.get("ID").into(),
            "family" => OsRelease::read()?.family_name().into(),
            "version" => OsRelease::read()?.get("VERSION_ID").into(),
            "codename" => OsRelease::read()?.codename().into(),
            "arch" => system.machine().to_string_lossy().into(),
            "kernel" => system.release().to_string_lossy().into(),
            "hostname" => hostname.into(),
            "fqdn" => network::full_name(&hostname, &read_if_present("/etc/hosts")?).into(),
            "virtualization" => self.virtualization()?.into(),
            // This ignores the limits of our own process, which differ between a shell and the unit.
            "cpus" => sysconf(SysconfVar::_NPROCESSORS_ONLN)
                .map_err(|errno| Failure::io("count the processors", errno))?
                .into(),
            "memoryMiB" => memory_in_mib(&read_if_present("/proc/meminfo")?).into(),
            "ipv4" => network::source_address(network::SOME_IPV4).into(),
            "ipv6" => network::source_address(network::SOME_IPV6).into(),
            "interfaces" => network::interfaces()?,
            "users" => read_if_present("/etc/passwd")?.lines().filter_map(user).collect(),
            "mounts" => mounted_filesystems()?,
            "packages" => json!(package::installed_versions(self.timeout)?),
            "fips" => (read_if_present("/proc/sys/crypto/fips_enabled")?.trim() == "1").into(),
            "local" => local::read_all()?,
            _ => Value::Null,
        })
    }

    fn virtualization(&self) -> Result<String, Failure> {
        const PROGRAM: &str = "systemd-detect-virt";
        if command::locate(PROGRAM).is_none() {
            return Ok("unknown".into());
        }
        // The program fails when it finds none, but it still prints that word.
        let output = command::run(&mut command::program(PROGRAM), self.timeout)?;
        match output.stdout.trim() {
            "" => output.success(),
            word => Ok(word.into()),
        }
    }
}

impl FactSource for ThisHost {
    fn read(&self, name: &str) -> Result<Option<Value>, String> {
        let value = self.fact(name).map_err(|failure| failure.to_string())?;
        Ok(Some(value).filter(|value| !value.is_null()))
    }
}

fn read_if_present(path: &str) -> Result<String, Failure> {
    match mounts::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(Failure::io_at("read", path, error)),
    }
}

fn memory_in_mib(meminfo: &str) -> Option<u64> {
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
}

fn user(line: &str) -> Option<(&str, Value)> {
    let [name, _, uid, gid, _, home, shell] = Vec::from_iter(line.split(':'))[..] else {
        return None;
    };
    let (uid, gid) = (uid.parse::<u32>().ok()?, gid.parse::<u32>().ok()?);
    Some((name, json!({"uid": uid, "gid": gid, "home": home, "shell": shell})))
}

/// Of several mounts at one path, the last hides the others.
fn mounted_filesystems() -> Result<Value, Failure> {
    let table = read_if_present(mount_table::TABLE)?;
    let entry = |it: mount_table::Entry| {
        let details =
            json!({"device": it.device, "type": it.filesystem_type, "options": it.options});
        (it.mount_point.to_string_lossy().into_owned(), details)
    };
    Ok(mount_table::parse(table.as_bytes()).map(entry).collect())
}
