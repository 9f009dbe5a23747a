//! Every released item of `datum-providers`, with its released signature.

use std::error::Error;
use std::fmt::{self, Debug};
use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use datum_manifests::{
    Expectation, Kind, Manifest, Protection, Refresh, Resource, Target, Value, Want,
};
use datum_providers::command::Output;
use datum_providers::import::Attachment;
use datum_providers::import::Draft;
use datum_providers::record::Format;
use datum_providers::record::Found;
use datum_providers::{
    Activity, Blame, Change, Checkpoint, Cue, Displaced, Failure, Forecast, Observation, Obstacle,
    Operation, Options, Outcome, Pass, Provider, Providers, Reach, Secret, UnitEvents, Until,
    check_expectation,
};
use datum_providers::{command, follow, http, import, record};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn command_locate(program: &str) -> Option<PathBuf> {
    command::locate(program)
}

fn command_program(name: &str) -> Command {
    command::program(name)
}

fn command_run_within(
    command: &mut Command,
    timeout: Duration,
    setting: &str,
    veto: &dyn Fn() -> Option<String>,
) -> Result<Output, Failure> {
    command::run_within(command, timeout, setting, veto)
}

implements!(Output: Debug, Send, Sync);

fn fields_of_output(it: &Output) {
    let _: &ExitStatus = &it.status;
    let _: &String = &it.stdout;
    let _: &String = &it.stderr;
}

fn output_success(it: Output) -> Result<String, Failure> {
    Output::success(it)
}

fn call_check_expectation(expected: &Expectation) -> Result<(), Failure> {
    check_expectation(expected)
}

implements!(Failure: Clone, Debug, PartialEq, Eq, Error, Send, Sync);

implements!(Blame: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);

fn variants_of_blame(it: Blame) {
    match it {
        Blame::Rejected => {}
        Blame::Broke => {}
        _ => {}
    }
}

implements!(Obstacle: Clone, Debug, From<Failure>, Send, Sync);

fn fields_of_obstacle(it: &Obstacle) {
    let _: &Failure = &it.failure;
    let _: &Until = &it.until;
    let _: &&'static [&'static str] = &it.fields;
}

implements!(Until: Clone, Debug, Send, Sync);

fn variants_of_until(it: Until) {
    match it {
        Until::Never => {}
        Until::AnyChanges(value) => drop::<Vec<Target>>(value),
        Until::AllGone(value) => drop::<Vec<Target>>(value),
        _ => {}
    }
}

fn failure_new(message: impl fmt::Display) -> Failure {
    Failure::new(message)
}

fn failure_io(step: impl fmt::Display, error: impl Into<io::Error>) -> Failure {
    Failure::io(step, error)
}

fn failure_help(it: Failure, help: impl fmt::Display) -> Failure {
    Failure::help(it, help)
}

fn failure_blaming(it: Failure, blame: Blame) -> Failure {
    Failure::blaming(it, blame)
}

fn failure_blame(it: &Failure) -> Option<Blame> {
    Failure::blame(it)
}

fn failure_hazard(it: &Failure) -> Option<&'static str> {
    Failure::hazard(it)
}

implements!(Checkpoint: Clone, Debug, PartialEq, Eq, Serialize, DeserializeOwned, Send, Sync);

fn checkpoint_path(it: &Checkpoint) -> &str {
    Checkpoint::path(it)
}

fn checkpoint_copy(it: &Checkpoint) -> Option<&str> {
    Checkpoint::copy(it)
}

fn http_client(timeout: Duration) -> ureq::Agent {
    http::client(timeout)
}

fn import_can_list(kind: datum_manifests::Kind) -> bool {
    import::can_list(kind)
}

implements!(Draft: Debug, Default, Send, Sync);

fn fields_of_draft(it: &Draft) {
    let _: &Vec<(&'static str, Value)> = &it.fields;
    let _: &Option<Attachment> = &it.content;
    let _: &Vec<String> = &it.notes;
}

implements!(Attachment: Debug, Send, Sync);

fn fields_of_attachment(it: &Attachment) {
    let _: &&'static str = &it.field;
    let _: &String = &it.path;
    let _: &Vec<u8> = &it.bytes;
    let _: &bool = &it.is_private;
}

fn draft_of(
    provider: &dyn Provider,
    probe: &Resource,
    observed: &Observation,
    is_named: bool,
) -> Result<Option<Draft>, Failure> {
    Draft::of(provider, probe, observed, is_named)
}

fn follow_package_transaction() -> Option<String> {
    follow::package_transaction()
}

fn follow_candidate(
    name: &str,
    options: &Options,
    pass: &dyn Pass,
) -> Result<Option<String>, Failure> {
    follow::candidate(name, options, pass)
}

fn follow_install(
    name: &str,
    version: &str,
    options: &Options,
    pass: &dyn Pass,
) -> Result<(), Failure> {
    follow::install(name, version, options, pass)
}

implements!(Cue: Clone, Debug, PartialEq, Eq, Send, Sync);

fn variants_of_cue(it: Cue) {
    match it {
        Cue::Path(value) => drop::<PathBuf>(value),
        Cue::Entries(value) => drop::<PathBuf>(value),
        Cue::Unit(value) => drop::<String>(value),
        _ => {}
    }
}

implements!(Reach: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Send, Sync);

fn variants_of_reach(it: Reach) {
    match it {
        Reach::Target => {}
        Reach::Programs => {}
        Reach::Host => {}
    }
}

implements!(Observation: Clone, Debug, Default, Send, Sync);

fn fields_of_observation(it: &Observation) {
    let _: &bool = &it.exists;
    let _: &Vec<(&'static str, Value)> = &it.fields;
    let _: &Vec<(&'static str, String)> = &it.unknown;
    let _: &Vec<Want> = &it.implied;
    let _: &Option<Target> = &it.identity;
    let _: &Activity = &it.activity;
    let _: &bool = &it.in_flux;
    let _: &Vec<String> = &it.warnings;
}

implements!(Activity: Clone, Debug, Default, PartialEq, Eq, Send, Sync);

fn variants_of_activity(it: Activity) {
    match it {
        Activity::Stopped => {}
        Activity::Crashed => {}
        Activity::Unsettled => {}
        Activity::Running(value) => drop::<String>(value),
    }
}

implements!(Change<'static>: Clone, Debug, Send, Sync);

fn fields_of_change<'a>(it: &Change<'a>) {
    let _: &&'a Resource = &it.resource;
    let _: &Operation = &it.operation;
    let _: &Vec<&'static str> = &it.fields;
    let _: &Option<Refresh> = &it.refresh;
}

implements!(Operation: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);

fn variants_of_operation(it: Operation) {
    match it {
        Operation::Create => {}
        Operation::Update => {}
        Operation::Remove => {}
    }
}

implements!(Forecast: Clone, Debug, Default, Send, Sync);

fn fields_of_forecast(it: &Forecast) {
    let _: &Vec<Obstacle> = &it.obstacles;
    let _: &Vec<String> = &it.notes;
    let _: &Vec<String> = &it.doubts;
}

fn fields_of_displaced<'a>(it: &Displaced<'a>) {
    let _: &&'a Path = &it.path;
    let _: &u32 = &it.uid;
    let _: &u32 = &it.gid;
    let _: &u32 = &it.mode;
    let _: &bool = &it.is_symlink;
    let _: &&'a mut dyn Read = &it.content;
}

fn observation_present() -> Observation {
    Observation::present()
}

fn observation_absent() -> Observation {
    Observation::absent()
}

fn observation_with(it: Observation, field: &'static str, value: Value) -> Observation {
    Observation::with(it, field, value)
}

fn observation_get<'a>(it: &'a Observation, field: &'a str) -> Option<&'a Value> {
    Observation::get(it, field)
}

fn change_new<'a>(
    resource: &'a Resource,
    operation: Operation,
    fields: Vec<&'static str>,
    refresh: Option<Refresh>,
) -> Change<'a> {
    Change::new(resource, operation, fields, refresh)
}

fn displaced_new<'a>(path: &'a Path, content: &'a mut dyn Read) -> Displaced<'a> {
    Displaced::new(path, content)
}

fn record_read<T: DeserializeOwned>(path: &Path) -> Result<Found<T>, Failure> {
    record::read(path)
}

fn record_write(path: &Path, record: &impl Serialize) -> Result<(), Failure> {
    record::write(path, record)
}

fn record_replace(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), Failure> {
    record::replace(path, fill)
}

fn record_set_aside(path: &Path) -> Result<PathBuf, Failure> {
    record::set_aside(path)
}

implements!(Format: Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, DeserializeOwned, TryFrom<u64>, Send, Sync);

implements!(Found<u8>: Debug, Send, Sync);

fn variants_of_found(it: Found<u8>) {
    match it {
        Found::Record(value) => drop::<u8>(value),
        Found::Nothing => {}
        Found::Corrupt(value) => drop::<String>(value),
    }
}

implements!(Options: Clone, Debug, Send, Sync);

fn fields_of_options(it: &Options) {
    let _: &PathBuf = &it.state;
    let _: &Duration = &it.action_timeout;
    let _: &bool = &it.strict_paths;
    let _: &u64 = &it.largest_kept;
    let _: &u64 = &it.largest_download;
    let _: &Protection = &it.protection;
    let _: &PathBuf = &it.secrets;
    let _: &bool = &it.is_agent;
}

implements!(Providers<'static>: Default);

fn options_new(state: PathBuf) -> Options {
    Options::new(state)
}

fn providers_of_this_host<'a>(manifest: &'a Manifest, options: &'a Options) -> Providers<'a> {
    Providers::of_this_host(manifest, options)
}

fn providers_add<'a>(
    it: &mut Providers<'a>,
    kinds: &[Kind],
    provider: Result<Box<dyn Provider + 'a>, String>,
) {
    Providers::add(it, kinds, provider)
}

fn providers_get<'a>(it: &'a Providers<'a>, kind: Kind) -> Result<&'a dyn Provider, &'a str> {
    Providers::get(it, kind)
}

fn providers_iter<'a>(it: &'a Providers<'a>) -> impl Iterator<Item = &'a dyn Provider> {
    Providers::iter(it)
}

implements!(Secret: Send, Sync);

fn secret_read(path: &Path) -> Result<Secret, Failure> {
    Secret::read(path)
}

fn secret_line(it: &Secret) -> &[u8] {
    Secret::line(it)
}

implements!(UnitEvents: Send, Sync);

fn unit_events_connect() -> Result<UnitEvents, Failure> {
    UnitEvents::connect()
}

fn unit_events_wait(it: &mut UnitEvents) -> io::Result<Option<String>> {
    UnitEvents::wait(it)
}

implements!(u64: From<Format>);

const _: fn(Outcome) -> Result<Vec<String>, Failure> = |outcome| outcome;
