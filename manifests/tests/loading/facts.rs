//! Where facts come from, and the list of a fleet's hosts.

use std::sync::{Arc, Mutex};

use datum_manifests::{Catalog, FactFile, FactSource, Facts, Options};
use serde_json::{Value, json};

use crate::{content, directory, doc, options, outline, refused};

fn fleet<T>(hosts: &str, text: &str, options: &Options, then: impl Fn(&Catalog) -> T) -> T {
    let site = outline("Fleet", "f", "")
        + hosts
        + &outline("Layer", "base", "facts: {cpus: 8, arch: aarch64}\nvars: {shared: 1}")
        + &doc("File", "f", &format!("{{path: /f, content: {}}}", json!(text)));
    then(&Catalog::read(directory(&[("site.yaml", site.as_bytes())]).path(), options).unwrap())
}

fn content_and_samples(catalog: &Catalog) -> (String, Vec<&'static str>) {
    (content(&catalog.manifest().unwrap()), catalog.sampled_facts())
}

#[test]
fn a_file_goes_before_declared_facts_and_those_before_samples() {
    let host = outline("Host", "web1", "facts: {cpus: 16}\nexpect: {os: rocky}");
    let text = "{{ facts.cpus }} {{ facts.arch }} {{ facts.family }} {{ facts.memoryMiB }}";
    let expected = ("16 aarch64 redhat 4096".into(), vec!["memoryMiB"]);
    assert_eq!(fleet(&host, text, &options(), content_and_samples), expected);

    let saved = directory(&[("facts.json", br#"{"facts": {"cpus": 1, "memoryMiB": 512}}"#)]);
    let mut options = options();
    options.facts = Facts::Assumed(Some(FactFile::open(&saved.path().join("facts.json")).unwrap()));
    let expected = ("1 aarch64 redhat 512".into(), vec![]);
    assert_eq!(fleet(&host, text, &options, content_and_samples), expected);
}

#[test]
fn ansibles_names_give_the_same_facts() {
    let host = outline("Host", "web1", "facts: {os: ubuntu, version: 24.04, fqdn: a.b.c}");
    let text = "{{ ansible_facts.os_family }} {{ ansible_distribution }} {{ ansible_domain }} \
        {{ ansible_distribution_major_version }} {{ ansible_distribution_release }} \
        {{ ansible_default_ipv4.address }} {{ ansible_eth0.ipv4.address }} {{ ansible_role_name }}";
    let expected = "Debian Ubuntu b.c 24 noble 192.0.2.10 192.0.2.10 base";
    assert_eq!(fleet(&host, text, &options(), content_and_samples).0, expected);
}

/// A host that notes each fact that is read, and whose number of processors grows with each reading.
#[derive(Debug, Default)]
struct GrowingHost(Mutex<Vec<String>>);

impl FactSource for GrowingHost {
    fn read(&self, name: &str) -> Result<Option<Value>, String> {
        let mut asked = self.0.lock().unwrap();
        asked.push(name.into());
        if name == "cpus" { Ok(Some(asked.len().into())) } else { Err("it is broken".into()) }
    }
}

#[test]
fn a_real_host_is_asked_once_for_each_fact_that_is_used() {
    let (source, mut options) = (Arc::new(GrowingHost::default()), options());
    options.facts = Facts::Real(source.clone());
    let host = outline("Host", "web1", "facts: {cpus: 16}");
    let manifest =
        fleet(&host, "{{ facts.cpus }} {{ facts.cpus * 2 }}", &options, Catalog::manifest);
    assert_eq!(content(manifest.as_ref().unwrap()), "1 2");
    assert_eq!(*source.0.lock().unwrap(), ["cpus"]);
    assert_eq!(manifest.unwrap().changed_facts(), ["cpus"]);
    let hidden = "{{ facts.packages | default('none') }}";
    refused(fleet(&host, hidden, &options, Catalog::manifest), &["`packages`", "it is broken"]);
}

#[test]
fn hosts_that_differ_in_a_fact_share_no_result() {
    let hosts = ["a", "b", "c", "d", "e"].map(|name| {
        outline("Host", name, if name < "c" { "facts: {cpus: 1}" } else { "facts: {cpus: 2}" })
    });
    let digests =
        fleet(&hosts.concat(), "{{ facts.cpus + 1 }}", &options(), Catalog::digests).unwrap();
    assert!(digests["a"] == digests["b"] && digests["b"] != digests["c"] && digests["c"].is_some());
}

#[test]
fn hosts_lists_every_host_by_name_with_its_own_variables() {
    let hosts = outline("Host", "web1", "vars: {n: 1}") + &outline("Host", "db", "labels: {a: b}");
    let text = "{{ hosts | map(attribute='vars') | to_json }} {{ hosts[0].labels.a }}";
    let listed = fleet(&hosts, text, &options(), content_and_samples).0;
    assert_eq!(listed, r#"[{}, {"n": 1}] b"#);
    let broken = hosts + &outline("Host", "web2", "labels: {datum/x: y}");
    refused(
        fleet(&broken, "{{ hosts | length }}", &options(), Catalog::manifest),
        &["web2 has an error"],
    );
}

#[test]
fn the_inputs_hold_the_files_that_other_facts_would_need() {
    let manifest = doc("File", "a", "{path: /a, template: a.j2}")
        + &doc("File", "b", "{path: /b, source: 'home/{{ facts.os }}'}");
    let root = crate::directory(&[
        ("m.yaml", manifest.as_bytes()),
        ("a.j2", b"{% include 'part-' ~ facts.family ~ '.conf' %}"),
        ("part-debian.conf", b""),
        ("part-redhat.conf", b"{% include 'more' %}"),
        ("more", b""),
        ("home/debian", b""),
        ("home/.hidden", b""),
        ("home/.git/config", b""),
        ("unrelated", b""),
    ]);
    let catalog = datum_manifests::Catalog::read(root.path(), &crate::options()).unwrap();
    catalog.manifest().unwrap();
    let inputs = catalog.inputs_of_any_facts();
    assert_eq!(
        Vec::from_iter(inputs.iter().map(|it| it.to_str().unwrap())).join(" "),
        "a.j2 home/.hidden home/debian m.yaml more part-debian.conf part-redhat.conf"
    );
}
