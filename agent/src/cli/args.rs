//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use datum_manifests::{Period, Reference};

use super::options::{AssumedFacts, Inspection, Manifests, Only, Vars, host_name};
use crate::report::Mode;
use crate::settings::Overrides;

const EXIT_CODES: &str = "Exit codes:
  0  done, or no difference
  1  a wrong command line or manifest, or a failure
  2  differences were found, or left
  3  another pass held the lock";

/// Brings a Linux host to what its manifests declare
#[derive(Debug, Parser)]
#[command(name = "datum", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The settings file [default: /etc/datum/agent.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// This host's name [default: `host` in the settings, else the machine's name]
    #[arg(long, global = true, value_name = "NAME", value_parser = host_name)]
    pub(crate) host: Option<String>,
    /// The state directory [default: /var/lib/datum for root, else ~/.local/state/datum]
    #[arg(long, global = true, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Print one JSON object; the same as --output json
    #[arg(long, global = true)]
    json: bool,
    /// How to print the result
    #[arg(long, global = true, value_name = "FORMAT")]
    output: Option<Output>,
}

impl Common {
    pub(crate) fn overrides(&self) -> Overrides {
        Overrides {
            config: self.config.clone(),
            host: self.host.clone(),
            state: self.state.clone(),
        }
    }

    pub(crate) fn json(&self) -> bool {
        self.json || self.output == Some(Output::Json)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Bring this host to the manifests, in one pass
    #[command(visible_alias = "reconcile")]
    Converge(Converge),
    /// Show what a pass would do, in order
    Plan(Plan),
    /// Show how this host differs from the manifests
    Diff(Inspection),
    /// Show what this host holds for each resource
    Observe(Inspection),
    /// Show the facts of this host, as manifests see them
    Facts,
    /// Check the manifests for every host, or the one that --host names
    Validate {
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        facts: AssumedFacts,
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Show a host's resources as it will get them, and their digest
    Render {
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        facts: AssumedFacts,
    },
    /// Show where each field of a resource came from
    Explain {
        /// Such as 'File[motd]'
        #[arg(value_name = "REF", value_parser = Reference::of_any_type)]
        reference: Reference,
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        facts: AssumedFacts,
    },
    /// Show which hosts differ between two Git revisions
    Affected(Affected),
    /// Draw a host's resources and their edges, for Graphviz or Mermaid
    Graph(super::authoring::Graph),
    /// Write manifests for what this host has now
    Import(super::authoring::Import),
    /// Show the resource types, their fields, and this host's providers
    Types(super::authoring::Types),
    /// Print the JSON Schema of a manifest, for editors
    Schema {
        /// Add the types that the Extensions in these manifests declare
        path: Option<PathBuf>,
    },
    /// Work on an extension
    #[command(subcommand)]
    Extension(super::extension::Extension),
    /// Keep encrypted secrets with the manifests
    #[command(subcommand)]
    Secret(super::secret::Secret),
    /// Make a .deb or an .rpm of manifests, for hosts to install
    Bundle(super::rollout::Bundle),
    /// Look at many hosts at once
    #[command(subcommand)]
    Fleet(super::rollout::Fleet),
    /// Write a minimal fleet, or add an extension to manifests
    Init(Init),
    /// Show the revision that this host has accepted
    Revision {
        #[command(subcommand)]
        action: Option<RevisionAction>,
    },
    /// Show the latest pass, and the restarts that are owed
    Status {
        /// List every resource, not only those that need attention
        #[arg(long)]
        resources: bool,
    },
    /// List what is still on this host although the manifests no longer declare it
    Orphans(super::orphans::Orphans),
    /// List the past passes that changed, failed or found drift, or show one
    History(super::history::History),
    /// Get back content that a pass overwrote or removed
    #[command(subcommand)]
    Backup(super::history::Backup),
    /// Keep this host converged, in the foreground
    Agent,
    /// Stop the agent from making changes for a while; it still reports drift
    Pause {
        /// How long, such as 30m or 2h
        #[arg(long = "for", value_name = "TIME", default_value = "30m")]
        length: Period,
        /// Why, for whoever reads the status
        #[arg(long, value_name = "TEXT", default_value = "no reason given")]
        reason: String,
    },
    /// End a pause
    Resume,
    /// Reboot this host if a reboot is owed, after taking a slot of the reboot lock
    Reboot,
    /// Work with the settings
    #[command(subcommand)]
    Config(Config),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    Manpages { directory: PathBuf },
    /// Show the version
    Version,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Config {
    /// Check the settings file, and show the settings in force
    Check,
}

#[derive(Debug, Subcommand)]
pub(crate) enum RevisionAction {
    /// Accept the next trusted revision even if it doesn't descend from this one
    Reset,
}

#[derive(Debug, Args)]
pub(crate) struct Affected {
    /// The manifests, in a Git work tree [default: .]
    path: Option<PathBuf>,
    /// The same as PATH
    #[arg(long, value_name = "PATH", conflicts_with = "path")]
    repo: Option<PathBuf>,
    /// The older revision
    #[arg(long, value_name = "REV")]
    pub(crate) from: String,
    /// The newer revision
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    pub(crate) to: String,
    /// Compare with the files as they are now, committed or not
    #[arg(long, conflicts_with = "to")]
    pub(crate) worktree: bool,
    /// Show each change once, with the hosts that get it
    #[arg(long)]
    pub(crate) diff: bool,
    /// Markdown suits a comment on a pull request
    #[arg(long, default_value = "text")]
    pub(crate) format: ReviewFormat,
    /// List the resources that differ for the host that --host names
    #[arg(long)]
    pub(crate) show_resources: bool,
    #[command(flatten)]
    pub(crate) vars: Vars,
    #[command(flatten)]
    pub(crate) facts: AssumedFacts,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum ReviewFormat {
    Text,
    Markdown,
}

impl Affected {
    pub(crate) fn path(&self) -> Option<&PathBuf> {
        self.path.as_ref().or(self.repo.as_ref())
    }
}

#[derive(Debug, Args)]
pub(crate) struct Init {
    /// Where to write it
    #[arg(default_value = ".")]
    pub(crate) dir: PathBuf,
    /// The fleet's name
    #[arg(long, default_value = "fleet", value_parser = host_name)]
    pub(crate) name: String,
    /// Add a role, and a resource that it overrides
    #[arg(long)]
    pub(crate) with_examples: bool,
    /// Write only this extension, into DIR/extensions
    #[arg(long, value_name = "NAME", conflicts_with_all = ["name", "with_examples"])]
    pub(crate) extension: Option<ShippedExtension>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum ShippedExtension {
    Postgresql,
    Mariadb,
}

#[derive(Debug, Args)]
pub(crate) struct Plan {
    #[command(flatten)]
    pub(crate) inspection: Inspection,
    #[command(flatten)]
    pub(crate) only: Only,
    /// Also save the plan, for `converge --expect`
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Converge {
    #[command(flatten)]
    pub(crate) manifests: Manifests,
    /// Whether to repair what differs [default: enforce with a PATH, else the configured mode]
    #[arg(long)]
    pub(crate) mode: Option<Mode>,
    #[command(flatten)]
    pub(crate) only: Only,
    /// Go on only if the plan is still the one that `plan --out` saved here
    #[arg(long, value_name = "FILE")]
    pub(crate) expect: Option<PathBuf>,
    /// Wait for another pass to end, however long that takes
    #[arg(long)]
    pub(crate) wait: bool,
    /// Count a skipped resource as a failure
    #[arg(long)]
    pub(crate) strict: bool,
}
