//! Every released item of `datum-manifests`, with its released signature.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use datum_manifests::{
    AGENT_PACKAGE, AGENT_UNIT, AbsolutePath, Account, Block, Catalog, Content, Desired, Diagnostic,
    Diagnostics, Digest, Directory, Expectation, Explanation, Fetch, Field, File, Group, Kind,
    LayerMatch, Manifest, Marker, MissingEdge, Mode, Options, Package, Part, Period, Position,
    Protection, Provenance, Reference, Refresh, Rendered, Repository, RepositoryFiles, Resource,
    Rule, SecretName, SecretReader, Service, SettingsFile, SigningKey, Symlink, Sysctl, Target,
    User, Validation, Validator, Value, Want, folder_and_file, holds_manifests, is_yaml,
    json_schema, load, printable, to_yaml,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Map;

implements!(MissingEdge: Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Send, Sync);

fn fields_of_missing_edge(it: &MissingEdge) {
    let _: &Reference = &it.from;
    let _: &Reference = &it.to;
    let _: &bool = &it.restarts;
}

fn resource_probe(kind: Kind, target: &str) -> Result<Resource, String> {
    Resource::probe(kind, target)
}

fn manifest_lacks_folder_of<'a>(it: &'a Manifest, resource: &'a Resource) -> Option<&'a str> {
    Manifest::lacks_folder_of(it, resource)
}

fn catalog_missing_edges(it: &Catalog) -> Result<Vec<MissingEdge>, Diagnostics> {
    Catalog::missing_edges(it)
}

implements!(Catalog: Send, Sync);

fn catalog_read(path: &Path, options: &Options) -> Result<Catalog, Diagnostics> {
    Catalog::read(path, options)
}

fn catalog_hosts(it: &Catalog) -> Option<Vec<&str>> {
    Catalog::hosts(it)
}

fn catalog_inputs(it: &Catalog) -> BTreeSet<PathBuf> {
    Catalog::inputs(it)
}

fn catalog_inputs_of_any_host(it: &Catalog) -> BTreeSet<PathBuf> {
    Catalog::inputs_of_any_host(it)
}

implements!(Content: Clone, Debug, Serialize, Send, Sync);

implements!(Part: Clone, Debug, PartialEq, Eq, Serialize, Send, Sync);

fn variants_of_part(it: Part) {
    match it {
        Part::Text(value) => drop::<String>(value),
        Part::Secret(value) => drop::<SecretName>(value),
        Part::SecretFile(value) => drop::<SecretName>(value),
    }
}

fn content_of_file(path: PathBuf) -> io::Result<Content> {
    Content::of_file(path)
}

fn content_bytes(bytes: Vec<u8>) -> Content {
    Content::bytes(bytes)
}

fn content_fetch(it: &Content) -> Option<&Fetch> {
    Content::fetch(it)
}

fn content_render_with(it: &Content, secrets: SecretReader) -> Option<Result<Vec<u8>, String>> {
    Content::render_with(it, secrets)
}

fn content_digest(it: &Content) -> Digest {
    Content::digest(it)
}

fn content_size(it: &Content) -> u64 {
    Content::size(it)
}

fn content_secret_parts(it: &Content) -> Option<&[Part]> {
    Content::secret_parts(it)
}

fn content_write_to(it: &Content, to: impl io::Write) -> io::Result<()> {
    Content::write_to(it, to)
}

fn call_printable(text: &str) -> Cow<'_, str> {
    printable(text)
}

implements!(Position<'static>: Clone, Copy, Debug, Send, Sync);

fn fields_of_position<'a>(it: &Position<'a>) {
    let _: &&'a str = &it.file;
    let _: &Option<usize> = &it.line;
    let _: &Option<usize> = &it.column;
}

implements!(Diagnostic: Clone, Debug, Display, Send, Sync);

implements!(Diagnostics: Clone, Debug, Default, From<Diagnostic>, Display, Error, Send, Sync);

fn diagnostic_message(it: &Diagnostic) -> &str {
    Diagnostic::message(it)
}

fn diagnostic_help(it: &Diagnostic) -> Option<&str> {
    Diagnostic::help(it)
}

fn diagnostic_position(it: &Diagnostic) -> Option<Position<'_>> {
    Diagnostic::position(it)
}

fn diagnostic_hosts(it: &Diagnostic) -> Option<usize> {
    Diagnostic::hosts(it)
}

fn diagnostic_render(it: &Diagnostic) -> String {
    Diagnostic::render(it)
}

fn diagnostics_shown(it: &Diagnostics) -> &[Diagnostic] {
    Diagnostics::shown(it)
}

fn diagnostics_has_unknown_version(it: &Diagnostics) -> bool {
    Diagnostics::has_unknown_version(it)
}

fn diagnostics_total(it: &Diagnostics) -> usize {
    Diagnostics::total(it)
}

fn call_is_yaml(path: &Path) -> bool {
    is_yaml(path)
}

fn call_folder_and_file(path: &Path) -> (&Path, Option<&Path>) {
    folder_and_file(path)
}

fn call_holds_manifests(folder: &Path) -> bool {
    holds_manifests(folder)
}

implements!(Explanation: Debug, Serialize, Send, Sync);

fn fields_of_explanation(it: &Explanation) {
    let _: &String = &it.host;
    let _: &Reference = &it.reference;
    let _: &Vec<LayerMatch> = &it.layers;
    let _: &Vec<Provenance> = &it.fields;
}

implements!(LayerMatch: Debug, Serialize, Send, Sync);

fn fields_of_layer_match(it: &LayerMatch) {
    let _: &String = &it.name;
    let _: &i64 = &it.precedence;
    let _: &bool = &it.matched;
    let _: &Vec<String> = &it.reasons;
}

implements!(Provenance: Debug, Serialize, Send, Sync);

fn fields_of_provenance(it: &Provenance) {
    let _: &String = &it.field;
    let _: &String = &it.value;
    let _: &Option<String> = &it.resolved;
    let _: &Option<String> = &it.layer;
    let _: &String = &it.file;
    let _: &Option<usize> = &it.line;
    let _: &Vec<Provenance> = &it.overrode;
}

fn catalog_explain(it: &Catalog, reference: &Reference) -> Result<Explanation, Diagnostics> {
    Catalog::explain(it, reference)
}

implements!(Expectation: Clone, Debug, Default, PartialEq, Eq, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_expectation(it: &Expectation) {
    let _: &Option<String> = &it.os;
    let _: &Option<String> = &it.version;
    let _: &Option<String> = &it.codename;
    let _: &Option<String> = &it.arch;
}

fn call_load(path: &Path, options: &Options) -> Result<Manifest, Diagnostics> {
    load(path, options)
}

implements!(Options: Clone, Debug, Send, Sync);

fn fields_of_options(it: &Options) {
    let _: &String = &it.host;
    let _: &bool = &it.host_is_named;
    let _: &u64 = &it.max_source_size;
    let _: &Protection = &it.protection;
    let _: &Option<PathBuf> = &it.shown_as;
}

fn options_new(host: impl Into<String>) -> Options {
    Options::new(host)
}

fn catalog_manifest(it: &Catalog) -> Result<Manifest, Diagnostics> {
    Catalog::manifest(it)
}

implements!(Refresh: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, DeserializeOwned, Display, Send, Sync);

fn variants_of_refresh(it: Refresh) {
    match it {
        Refresh::Reload => {}
        Refresh::Restart => {}
    }
}

implements!(Resource: Clone, Debug, Send, Sync);

fn fields_of_resource(it: &Resource) {
    let _: &Reference = &it.reference;
    let _: &Target = &it.target;
    let _: &Arc<Desired> = &it.desired;
    let _: &Vec<usize> = &it.requires;
    let _: &Vec<(usize, Refresh)> = &it.triggers;
    let _: &bool = &it.is_only_observed;
    let _: &Option<Arc<Reference>> = &it.listed_in;
}

implements!(Manifest: Clone, Debug, Default, Send, Sync);

fn resource_pinned_package(name: &str, version: &str) -> Resource {
    Resource::pinned_package(name, version)
}

fn resource_refresh_of(it: &Resource, position: usize) -> Option<Refresh> {
    Resource::refresh_of(it, position)
}

fn resource_supplies(it: &Resource) -> Option<Target> {
    Resource::supplies(it)
}

fn resource_paths(it: &Resource) -> impl Iterator<Item = Cow<'_, str>> {
    Resource::paths(it)
}

fn manifest_labels(it: &Manifest) -> &BTreeMap<String, String> {
    Manifest::labels(it)
}

fn manifest_expectation(it: &Manifest) -> &Expectation {
    Manifest::expectation(it)
}

fn manifest_host(it: &Manifest) -> &str {
    Manifest::host(it)
}

fn manifest_resources(it: &Manifest) -> &[Resource] {
    Manifest::resources(it)
}

fn manifest_enforced(it: &Manifest) -> impl Iterator<Item = &Resource> {
    Manifest::enforced(it)
}

fn manifest_find<'a>(it: &'a Manifest, target: &'a Target) -> Option<&'a Resource> {
    Manifest::find(it, target)
}

fn manifest_batches(it: &Manifest) -> &[Range<usize>] {
    Manifest::batches(it)
}

fn manifest_digest(it: &Manifest) -> Digest {
    Manifest::digest(it)
}

const _: &str = AGENT_UNIT;

const _: &str = AGENT_PACKAGE;

implements!(Protection: Clone, Debug, Default, Send, Sync);

fn protection_add(it: &mut Protection, path: PathBuf, role: &'static str) {
    Protection::add(it, path, role)
}

fn protection_add_package(it: &mut Protection, name: &'static str) {
    Protection::add_package(it, name)
}

fn protection_add_source(it: &mut Protection, folder: PathBuf) {
    Protection::add_source(it, folder)
}

fn protection_add_bundle(it: &mut Protection, name: &str) {
    Protection::add_bundle(it, name)
}

fn protection_harm_of_purging(it: &Protection, folder: &Path) -> Option<String> {
    Protection::harm_of_purging(it, folder)
}

fn protection_harm_at(it: &Protection, path: &Path, displaces: bool) -> Option<String> {
    Protection::harm_at(it, path, displaces)
}

implements!(Rendered<'static>: Debug, Serialize, Send, Sync);

fn fields_of_rendered<'a>(it: &Rendered<'a>) {
    let _: &&'a Reference = &it.reference;
    let _: &&'a str = &it.target;
    let _: &Vec<&'a Reference> = &it.requires;
    let _: &Vec<&'a Reference> = &it.restart_on;
    let _: &Vec<&'a Reference> = &it.reload_on;
    let _: &Option<serde_json::Value> = &it.settle;
    let _: &Option<serde_json::Value> = &it.validate;
    let _: &Option<serde_json::Value> = &it.on_failure;
    let _: &Option<serde_json::Value> = &it.policy;
    let _: &Map<String, serde_json::Value> = &it.desired;
}

fn rendered_differs_from<'a>(it: &Rendered<'a>, other: &Rendered<'_>) -> bool {
    Rendered::differs_from(it, other)
}

fn manifest_render(it: &Manifest) -> Vec<Rendered<'_>> {
    Manifest::render(it)
}

fn call_json_schema() -> serde_json::Value {
    json_schema()
}

implements!(Field: Clone, Debug, Serialize, Send, Sync);

fn fields_of_field(it: &Field) {
    let _: &String = &it.name;
    let _: &String = &it.description;
}

fn kind_description(it: Kind) -> String {
    Kind::description(it)
}

fn kind_fields(it: Kind) -> Vec<Field> {
    Kind::fields(it)
}

fn kind_keys(it: Kind) -> Vec<Field> {
    Kind::keys(it)
}

implements!(SettingsFile: Debug, Send, Sync);

fn settings_file_open(path: &Path) -> Result<SettingsFile, Diagnostics> {
    SettingsFile::open(path)
}

fn settings_file_read<T: DeserializeOwned>(it: &SettingsFile) -> Result<T, Diagnostics> {
    SettingsFile::read(it)
}

fn settings_file_error_unquoted(it: &SettingsFile, message: &str, help: &str) -> Diagnostic {
    SettingsFile::error_unquoted(it, message, help)
}

fn settings_file_error(it: &SettingsFile, key: &str, message: &str, help: &str) -> Diagnostic {
    SettingsFile::error(it, key, message, help)
}

implements!(Block: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_block(it: &Block) {
    let _: &AbsolutePath = &it.path;
    let _: &Option<Validator> = &it.validate;
}

implements!(Marker<'static>: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);

fn fields_of_marker<'a>(it: &Marker<'a>) {
    let _: &&'a str = &it.comment;
    let _: &bool = &it.begins;
    let _: &&'a str = &it.name;
}

fn block_comment(it: &Block) -> &str {
    Block::comment(it)
}

fn block_goes_first(it: &Block) -> bool {
    Block::goes_first(it)
}

fn block_marker<'a>(it: &Block, line: &'a [u8]) -> Option<Marker<'a>> {
    Block::marker(it, line)
}

fn block_lines(it: &Block, content: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    Block::lines(it, content)
}

const _: u64 = Block::LARGEST;

implements!(Directory: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_directory(it: &Directory) {
    let _: &AbsolutePath = &it.path;
    let _: &Option<Account> = &it.owner;
    let _: &Option<Account> = &it.group;
    let _: &Option<Mode> = &it.mode;
    let _: &bool = &it.allow_privileged;
    let _: &bool = &it.purge;
}

fn directory_is_vital(folder: &Path) -> bool {
    Directory::is_vital(folder)
}

implements!(File: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_file(it: &File) {
    let _: &AbsolutePath = &it.path;
    let _: &Option<Account> = &it.owner;
    let _: &Option<Account> = &it.group;
    let _: &Option<Mode> = &it.mode;
    let _: &bool = &it.allow_privileged;
    let _: &bool = &it.replace;
    let _: &Option<Validator> = &it.validate;
}

fn file_is_sensitive(it: &File) -> bool {
    File::is_sensitive(it)
}

implements!(Group: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_group(it: &Group) {
    let _: &bool = &it.system;
}

fn group_gid(it: &Group) -> Option<u32> {
    Group::gid(it)
}

fn desired_is_absent(it: &Desired) -> bool {
    Desired::is_absent(it)
}

fn desired_wants(it: &Desired) -> Vec<Want> {
    Desired::wants(it)
}

fn desired_computed(it: &Desired) -> Vec<&'static str> {
    Desired::computed(it)
}

fn desired_content(it: &Desired) -> Option<&Content> {
    Desired::content(it)
}

fn desired_runs(it: &Desired) -> Option<bool> {
    Desired::runs(it)
}

fn desired_rolls_back(it: &Desired) -> bool {
    Desired::rolls_back(it)
}

implements!(Package: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_package(it: &Package) {
    let _: &Option<String> = &it.version;
    let _: &Option<bool> = &it.hold;
    let _: &Option<bool> = &it.recommends;
}

implements!(Repository: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_repository(it: &Repository) {
    let _: &Option<String> = &it.url;
    let _: &bool = &it.unsigned;
    let _: &Option<i64> = &it.priority;
    let _: &Option<String> = &it.suite;
    let _: &Option<Vec<String>> = &it.components;
    let _: &Option<SigningKey> = &it.key;
}

implements!(RepositoryFiles: Clone, Debug, Send, Sync);

fn fields_of_repository_files(it: &RepositoryFiles) {
    let _: &String = &it.definition;
    let _: &Option<String> = &it.legacy;
    let _: &String = &it.armoured_key;
    let _: &Option<String> = &it.binary_key;
}

fn repository_files_of_apt(id: &str) -> RepositoryFiles {
    RepositoryFiles::of_apt(id)
}

fn repository_files_of_dnf(id: &str) -> RepositoryFiles {
    RepositoryFiles::of_dnf(id)
}

fn repository_files_all(it: &RepositoryFiles) -> impl Iterator<Item = &String> {
    RepositoryFiles::all(it)
}

fn repository_files_keys(it: &RepositoryFiles) -> impl Iterator<Item = &String> {
    RepositoryFiles::keys(it)
}

fn repository_is_enabled(it: &Repository) -> bool {
    Repository::is_enabled(it)
}

implements!(Service: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_service(it: &Service) {
    let _: &Option<bool> = &it.enabled;
    let _: &Option<Validator> = &it.validate;
}

fn service_settle(it: &Service) -> Duration {
    Service::settle(it)
}

implements!(Symlink: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_symlink(it: &Symlink) {
    let _: &AbsolutePath = &it.path;
    let _: &Option<String> = &it.target;
    let _: &Option<Account> = &it.owner;
    let _: &Option<Account> = &it.group;
    let _: &bool = &it.replace;
}

implements!(Sysctl: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_sysctl(it: &Sysctl) {
    let _: &Option<String> = &it.value;
}

fn sysctl_key(name: &str) -> String {
    Sysctl::key(name)
}

fn sysctl_running_path(key: &str) -> PathBuf {
    Sysctl::running_path(key)
}

fn sysctl_file(key: &str) -> String {
    Sysctl::file(key)
}

fn sysctl_tidy(value: &str) -> String {
    Sysctl::tidy(value)
}

implements!(User: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_user(it: &User) {
    let _: &Option<Account> = &it.primary_group;
    let _: &Option<BTreeSet<Account>> = &it.groups;
    let _: &Option<BTreeSet<Account>> = &it.member_of;
    let _: &Option<AbsolutePath> = &it.home;
    let _: &Option<AbsolutePath> = &it.shell;
    let _: &Option<String> = &it.comment;
    let _: &bool = &it.system;
    let _: &Option<bool> = &it.locked;
}

fn user_uid(it: &User) -> Option<u32> {
    User::uid(it)
}

fn user_password(it: &User) -> Option<&SecretName> {
    User::password(it)
}

fn user_all_groups(it: &User) -> impl Iterator<Item = &Account> {
    User::all_groups(it)
}

implements!(Validation: Debug, Send, Sync);

fn fields_of_validation(it: &Validation) {
    let _: &Option<usize> = &it.hosts;
    let _: &usize = &it.resources;
    let _: &Diagnostics = &it.warnings;
}

fn catalog_validate(it: &Catalog, every_host: bool) -> Result<Validation, Diagnostics> {
    Catalog::validate(it, every_host)
}

fn catalog_digests(it: &Catalog) -> Result<BTreeMap<String, Option<Digest>>, Diagnostics> {
    Catalog::digests(it)
}

implements!(Account: Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

fn variants_of_account(it: Account) {
    match it {
        Account::Name(value) => drop::<String>(value),
        Account::Id(value) => drop::<u32>(value),
    }
}

implements!(Digest: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

fn digest_of(bytes: &[u8]) -> Digest {
    Digest::of(bytes)
}

fn digest_copy(from: impl Read, to: impl Write) -> io::Result<(Digest, u64)> {
    Digest::copy(from, to)
}

fn digest_of_file(file: &std::fs::File, size: u64) -> io::Result<(Digest, u64)> {
    Digest::of_file(file, size)
}

fn digest_hex(it: &Digest) -> String {
    Digest::hex(it)
}

implements!(Fetch: Clone, Debug, DeserializeOwned, Serialize, Send, Sync);

fn fields_of_fetch(it: &Fetch) {
    let _: &String = &it.url;
    let _: &Digest = &it.sha256;
    let _: &Option<String> = &it.member;
}

implements!(SigningKey: Clone, Debug, Serialize, Send, Sync);

fn signing_key_new(bytes: Vec<u8>) -> Result<SigningKey, &'static str> {
    SigningKey::new(bytes)
}

fn signing_key_content(it: &SigningKey) -> &Content {
    SigningKey::content(it)
}

fn signing_key_is_armoured(it: &SigningKey) -> bool {
    SigningKey::is_armoured(it)
}

const _: u64 = SigningKey::LARGEST;

implements!(Mode: Clone, Copy, Debug, PartialEq, Eq, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

fn mode_from_bits(bits: u32) -> Mode {
    Mode::from_bits(bits)
}

fn mode_bits(it: Mode) -> u32 {
    Mode::bits(it)
}

fn mode_privilege(it: Mode, path: &std::path::Path) -> Option<&'static str> {
    Mode::privilege(it, path)
}

implements!(AbsolutePath: Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

fn absolute_path_as_str(it: &AbsolutePath) -> &str {
    AbsolutePath::as_str(it)
}

fn absolute_path_as_path(it: &AbsolutePath) -> &Path {
    AbsolutePath::as_path(it)
}

implements!(Reference: Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

implements!(Target: Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Send, Sync);

fn variants_of_target(it: Target) {
    match it {
        Target::Path(value) => drop::<String>(value),
        Target::Package(value) => drop::<String>(value),
        Target::Unit(value) => drop::<String>(value),
        Target::User(value) => drop::<String>(value),
        Target::Group(value) => drop::<String>(value),
        Target::Repository(value) => drop::<String>(value),
        Target::Sysctl(value) => drop::<String>(value),
        Target::Block(value) => drop::<String>(value),
        _ => {}
    }
}

fn reference_kind(it: &Reference) -> Kind {
    Reference::kind(it)
}

fn reference_name(it: &Reference) -> &str {
    Reference::name(it)
}

fn target_name(it: &Target) -> &str {
    Target::name(it)
}

fn target_unit_definition(unit: &str) -> Target {
    Target::unit_definition(unit)
}

fn target_defined_unit(it: &Target) -> Option<Target> {
    Target::defined_unit(it)
}

implements!(SecretName: Clone, Debug, PartialEq, Eq, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

implements!(Period: Clone, Copy, Debug, PartialEq, Eq, FromStr, Display, Serialize, DeserializeOwned, Send, Sync);

fn fields_of_period(it: &Period) {
    let _: &Duration = &it.0;
}

implements!(Validator: Clone, Copy, Debug, PartialEq, Eq, DeserializeOwned, Serialize, Display, Send, Sync);

fn variants_of_validator(it: Validator) {
    match it {
        Validator::Sshd => {}
        Validator::Sudoers => {}
        Validator::Nginx => {}
        Validator::SystemdUnit => {}
        Validator::None => {}
        _ => {}
    }
}

implements!(Value: Clone, Debug, PartialEq, Eq, Serialize, Display, Send, Sync);

fn variants_of_value(it: Value) {
    match it {
        Value::Text(value) => drop::<String>(value),
        Value::Flag(value) => drop::<bool>(value),
        Value::Number(value) => drop::<u32>(value),
        Value::Set(value) => drop::<BTreeSet<String>>(value),
        Value::Content(value) => drop::<Digest>(value),
        Value::Sensitive { as_declared } => drop::<bool>(as_declared),
        _ => {}
    }
}

implements!(Rule: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);

fn variants_of_rule(it: Rule) {
    match it {
        Rule::Equal => {}
        Rule::AtLeast => {}
        Rule::Fixed => {}
        _ => {}
    }
}

implements!(Want: Clone, Debug, Send, Sync);

fn fields_of_want(it: &Want) {
    let _: &&'static str = &it.field;
    let _: &Value = &it.value;
    let _: &Rule = &it.rule;
}

fn value_is_opaque(it: &Value) -> bool {
    Value::is_opaque(it)
}

fn value_text(value: impl fmt::Display) -> Value {
    Value::text(value)
}

fn want_new(field: &'static str, value: Value) -> Want {
    Want::new(field, value)
}

fn want_is_met_by(it: &Want, observed: &Value) -> bool {
    Want::is_met_by(it, observed)
}

fn call_to_yaml(value: &impl serde::Serialize) -> Result<String, String> {
    to_yaml(value)
}

implements!(Kind: Clone, Copy, Debug, Eq, Ord, Hash, FromStr, Display, Send, Sync);

implements!(Desired: Clone, Debug, Serialize, Send, Sync);

const _: &[Kind] = Kind::ALL;

const _: [Kind; 10] = [
    Kind::Repository,
    Kind::Package,
    Kind::Group,
    Kind::User,
    Kind::Directory,
    Kind::File,
    Kind::Block,
    Kind::Symlink,
    Kind::Sysctl,
    Kind::Service,
];

const _: fn(Kind) -> &'static str = Kind::target;

const _: fn(Kind) -> &'static [&'static str] = Kind::field_names;

fn secret_reader(
    it: SecretReader,
) -> Arc<dyn Fn(&SecretName) -> Result<String, String> + Send + Sync> {
    it
}

const _: fn(Repository) -> Desired = Desired::Repository;

const _: fn(Package) -> Desired = Desired::Package;

const _: fn(Group) -> Desired = Desired::Group;

const _: fn(User) -> Desired = Desired::User;

const _: fn(Directory) -> Desired = Desired::Directory;

const _: fn(File) -> Desired = Desired::File;

const _: fn(Block) -> Desired = Desired::Block;

const _: fn(Symlink) -> Desired = Desired::Symlink;

const _: fn(Sysctl) -> Desired = Desired::Sysctl;

const _: fn(Service) -> Desired = Desired::Service;
