//! Helps `datum import` to observe a target, and to guess the dependencies that it should write.

use std::path::Path;

use serde_json::Value;

use super::warnings;
use crate::check::Checked;
use crate::diagnostic::Diagnostics;
use crate::documents::Reference;
use crate::load::{Catalog, Manifest};
use crate::resolve::Resource;
use crate::types::Kind;
use crate::values::{AbsolutePath, Invalid, Target};

const LONGEST_NAME: usize = 200;

impl Resource {
    /// Returns a resource that names a target and declares as little as possible, for a provider to
    /// observe. The error is a message with help on a second line.
    pub fn probe(kind: Kind, target: &str) -> Result<Self, String> {
        let mut desired: Value = serde_json::from_str(kind.probe()).unwrap_or_default();
        let name = match kind.target_field() == Some("path") {
            true => {
                let path: AbsolutePath = target.parse().map_err(|it: Invalid| it.to_string())?;
                desired["path"] = path.as_str().into();
                name_for(path.as_str())
            }
            false => target.into(),
        };
        kind.check_name(&name).map_err(|invalid| invalid.to_string())?;
        let desired = kind.read_json(desired).map_err(|error| error.to_string())?;
        Ok(Self::new(Reference { kind, name: name.into() }, desired))
    }
}

/// Makes a resource name from a path: `/etc/nginx/nginx.conf` becomes `etc-nginx-nginx.conf`.
fn name_for(path: &str) -> String {
    let end = &path[path.ceil_char_boundary(path.len().saturating_sub(LONGEST_NAME))..];
    let parts =
        end.split(|c: char| !c.is_alphanumeric() && !"._+".contains(c)).filter(|it| !it.is_empty());
    Some(Vec::from_iter(parts).join("-")).filter(|it| !it.is_empty()).unwrap_or("root".into())
}

/// A dependency that is probably needed, but is not declared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct MissingEdge {
    pub from: Reference,
    pub to: Reference,
    /// Whether the dependency belongs in `restartOn` instead of `requires`.
    pub restarts: bool,
}

/// Guesses which program a path configures. It returns `nginx` for `/etc/nginx/a`,
/// `/etc/nginx.conf` and `/etc/default/nginx`.
fn configured_program(target: &Target) -> Option<&str> {
    let Target::Path(path) = target else { return None };
    let inside = ["/etc/default/", "/etc/sysconfig/", "/etc/"]
        .iter()
        .find_map(|it| path.strip_prefix(it))?;
    let first = Path::new(inside.split('/').next()?).file_stem()?.to_str();
    first.filter(|it| it.len() > 2 && *it != "systemd")
}

/// Whether a service or package belongs to a program, going by its name. For example,
/// `sshd.service` and `openssh-server` both belong to `ssh`.
fn belongs_to(subject: &str, target: &Target) -> bool {
    let names = |name: &str| {
        [Some(name), name.strip_suffix('d'), name.strip_prefix("open")].contains(&Some(subject))
    };
    match target {
        Target::Unit(unit) => unit.strip_suffix(".service").is_some_and(names),
        Target::Package(package) => package.split('-').next().is_some_and(names),
        _ => false,
    }
}

fn missing(host: &Checked<'_>) -> Vec<MissingEdge> {
    let resources = &host.resources;
    let mut order = warnings::expected_order(host, &mut Vec::new());
    let programs = resources
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.target.borrowed().is_path() && !it.desired.is_absent());
    for (program, resource) in programs {
        let is_unit = matches!(resource.target, Target::Unit(_));
        for (other, it) in resources.iter().enumerate() {
            match (configured_program(&it.target), &it.target) {
                (Some(subject), _) if belongs_to(subject, &resource.target) => {
                    order.push(if is_unit { (other, program) } else { (program, other) });
                }
                (_, Target::Unit(unit))
                    if !is_unit
                        && unit
                            .strip_suffix(".service")
                            .is_some_and(|it| belongs_to(it, &resource.target)) =>
                {
                    order.push((program, other));
                }
                _ => {}
            }
        }
    }
    order.retain(|&(first, later)| !host.graph.links[later].iter().any(|&(to, _)| to == first));
    let edge = |(first, later): (usize, usize)| {
        let (from, to) = (resources[later].reference.clone(), resources[first].reference.clone());
        let is_read = resources[first].target.borrowed().is_path() && to.kind != Kind::Directory;
        MissingEdge { restarts: is_read && from.kind.can_be_refreshed(), from, to }
    };
    let mut edges: Vec<_> = order.into_iter().map(edge).collect();
    edges.sort();
    edges.dedup();
    edges
}

impl Manifest {
    /// Returns the directory of a resource, if the directory is not declared and is in a place
    /// where packages create none.
    pub fn lacks_directory_of<'a>(&self, resource: &'a Resource) -> Option<&'a str> {
        let Target::Path(path) = &resource.target else { return None };
        let (directory, _) = path.rsplit_once('/')?;
        let is_local =
            ["/srv/", "/opt/", "/home/", "/root/"].iter().any(|top| directory.starts_with(top));
        (is_local && self.find(&Target::Path(directory.into())).is_none()).then_some(directory)
    }

    #[deprecated = "use `lacks_directory_of`"]
    pub fn lacks_folder_of<'a>(&self, resource: &'a Resource) -> Option<&'a str> {
        self.lacks_directory_of(resource)
    }
}

impl Catalog {
    /// Returns the dependencies that `validate` would ask for. It adds dependencies between a
    /// program's package, its files under /etc and its service, which it guesses from their names.
    pub fn missing_edges(&self) -> Result<Vec<MissingEdge>, Diagnostics> {
        self.with_selected_host(|_, checked| missing(&checked))
    }
}
