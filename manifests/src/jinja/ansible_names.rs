//! The variables that Ansible itself gives to a template.

use minijinja::Value;

/// Returns the value of one of Ansible's own names. `own` looks up one of datum's names.
pub(super) fn look_up(name: &str, own: &dyn Fn(&str) -> Option<Value>) -> Option<Value> {
    match name {
        "ansible_managed" => Some("Ansible managed".into()),
        "inventory_hostname" => own("host"),
        _ => None,
    }
}
