//! Parses the command line, runs the command, and returns its exit code.

mod affected;
mod agent;
mod args;
mod authoring;
mod extension;
mod facts;
mod help;
mod history;
mod init;
mod inspect;
mod maintenance;
mod options;
mod origin;
mod orphans;
mod pass;
mod review;
mod revision;
mod rollout;
mod rounds;
mod secret;
mod status;

use std::collections::BTreeSet;

use clap::Parser;
use datum_manifests::{Catalog, FactFile, Facts};
use serde::Serialize;
use serde_json::json;

use self::args::{Cli, Command, Config, RevisionAction};
use self::options::AssumedFacts;
use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::view;

/// The settings and the output format, which every command needs.
struct Context {
    settings: Settings,
    json: bool,
    /// The commands that never look at this host have these in place of its real facts.
    assumed_facts: Option<Facts>,
}

impl Context {
    fn new(settings: Settings, json: bool) -> Self {
        Self { settings, json, assumed_facts: None }
    }

    /// Says on stderr which facts were only samples, and returns their names for a JSON result.
    /// An error may rest on a sample too, so call this before returning one.
    fn note_samples(&self, catalogs: &[&Catalog]) -> Vec<&'static str> {
        let names = BTreeSet::from_iter(catalogs.iter().flat_map(|it| it.sampled_facts()));
        let names = Vec::from_iter(names);
        if !self.json && !names.is_empty() {
            view::err(&view::sampled_facts(&names));
        }
        names
    }

    /// Prints a result in the form that was asked for.
    fn show(
        &self,
        result: &impl Serialize,
        warnings: &[String],
        text: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        if self.json {
            return Ok(view::json(result)?);
        }
        view::warn(warnings);
        Ok(view::out(&text())?)
    }
}

pub(crate) fn run() -> Exit {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage(&error),
    };
    let json = cli.common.json();
    dispatch(cli).unwrap_or_else(|error| {
        view::failure(&error, json);
        error.exit()
    })
}

fn dispatch(Cli { command, common }: Cli) -> Result<Exit, Error> {
    let json = common.json();
    // Only the commands that follow the settings can be stopped by a wrong settings file.
    let context = || common.overrides().read().map(|settings| Context::new(settings, json));
    let offline = |facts: &AssumedFacts| -> Result<_, Error> {
        let settings = common.overrides().read_from_anyone()?;
        let file = facts.file.as_deref().map(FactFile::open).transpose()?;
        Ok(Context { settings, json, assumed_facts: Some(Facts::Assumed(file)) })
    };
    // A running agent keeps its old settings. So `status` and `pause` must work while the file is
    // wrong.
    let context_or_defaults = || match context() {
        Err(errors) if common.overrides().config.is_none() => {
            view::warn(&[format!("using the default settings: {errors}")]);
            Ok(Context::new(common.overrides().over(Settings::default()), json))
        }
        other => other,
    };
    match command {
        Command::Converge(args) => {
            // The pass runs on a thread of the parser's pool, and so reuses the memory that parsing
            // has freed.
            let context = context()?;
            rayon::scope(|_| pass::converge(&context, &args))
        }
        Command::Status { resources } => {
            status::status(&context_or_defaults()?, resources, common.host.as_deref())
        }
        Command::Orphans(args) => orphans::orphans(&context()?, &args),
        Command::History(args) => history::history(&context_or_defaults()?, &args),
        Command::Backup(command) => history::backup(&context_or_defaults()?, &command),
        Command::Plan(args) => inspect::plan(&context()?, &args.inspection, Some(&args)),
        Command::Diff(inspection) => inspect::plan(&context()?, &inspection, None),
        Command::Observe(inspection) => inspect::observe(&context()?, &inspection),
        Command::Facts => facts::show(&context_or_defaults()?),
        Command::Validate { manifests, facts, strict } => {
            inspect::validate(&offline(&facts)?, &manifests, strict, common.host.is_none())
        }
        Command::Render { manifests, facts } => review::render(&offline(&facts)?, &manifests),
        Command::Explain { reference, manifests, facts } => {
            review::explain(&offline(&facts)?, &reference, &manifests)
        }
        Command::Affected(args) => {
            affected::affected(&offline(&args.facts)?, &args, common.host.as_deref())
        }
        Command::Graph(args) => authoring::graph(&offline(&args.facts)?, &args),
        Command::Import(args) => authoring::import(&context()?, &args),
        Command::Types(args) => authoring::types(&context_or_defaults()?, &args),
        Command::Schema { path: None } => authoring::schema(&datum_manifests::json_schema()),
        Command::Schema { path: Some(path) } => {
            let options = common.overrides().read_from_anyone()?.load_options()?;
            authoring::schema(&Catalog::read(&path, &options)?.json_schema()?)
        }
        Command::Extension(extension::Extension::Test { path }) => {
            extension::test(&context()?, &path)
        }
        Command::Secret(secret::Secret::Keygen { out }) => {
            secret::keygen(&context()?, out.as_deref())
        }
        Command::Secret(secret::Secret::Set { name, fleet }) => {
            secret::set(&offline(&fleet.facts)?, &name, &fleet)
        }
        Command::Secret(secret::Secret::Rekey { fleet, identity }) => {
            secret::rekey(&offline(&fleet.facts)?, &fleet, &identity)
        }
        Command::Bundle(args) => rollout::bundle(&offline(&args.facts)?, &args),
        Command::Fleet(rollout::Fleet::Status(args)) => {
            rollout::status(&Context::new(Settings::default(), json), &args)
        }
        Command::Fleet(rollout::Fleet::Lock(args)) => maintenance::lock(&context()?, &args),
        Command::Init(args) => init::init(&context()?, &args),
        Command::Revision { action: None } => revision::show(&context()?),
        Command::Revision { action: Some(RevisionAction::Reset) } => revision::reset(&context()?),
        Command::Agent => crate::daemon::run(common.overrides()),
        Command::Pause { length, reason } => {
            agent::pause(&context_or_defaults()?, length.0, reason)
        }
        Command::Resume => agent::resume(&context_or_defaults()?),
        Command::Reboot => maintenance::reboot(&context()?),
        Command::Config(Config::Check) => agent::check_config(&context()?),
        Command::Completions { shell } => help::completions(shell),
        Command::Manpages { directory } => help::manpages(&directory),
        Command::Version => help::version(&Context::new(Settings::default(), json)),
    }
}

/// clap's own exit code for a wrong command line is 2, which here means "differences".
fn usage(error: &clap::Error) -> Exit {
    let printed = error.print();
    if !error.use_stderr() {
        return if printed.is_ok() { Exit::Done } else { Exit::Failed };
    }
    let words: Vec<_> = std::env::args_os().collect();
    if words
        .iter()
        .any(|word| ["apply", "--dry-run", "--noop", "--check"].iter().any(|it| word == it))
    {
        view::err("\n`datum plan` shows what would change, and `datum converge` changes it.\n");
    }
    let asks = |pair: &[std::ffi::OsString]| {
        pair[1] == "--json" || pair[1] == "--output=json" || pair == ["--output", "json"]
    };
    if words.windows(2).any(asks) {
        let text = error.to_string();
        let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        // The exit code says the same, if this can't be printed.
        let _ = view::json(&json!({"format": 1, "error": message, "diagnostics": []}));
    }
    Exit::Failed
}
