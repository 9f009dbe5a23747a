//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use datum_manifests::{Period, Reference};

use super::options::{AssumedFacts, Inspection, Manifests, Only, Vars, host_name};
use crate::report::Mode;
use crate::settings::Overrides;

const EXIT_CODES: &str = "Exit codes:
  0  success, or no differences
  1  the command line or a manifest is invalid, or something failed
  2  differences were found, or remain after the pass
  3  another pass was running and held the lock";

/// Configure a Linux host from YAML manifests
///
/// A manifest declares resources, such as files, packages and services.
///
/// In one pass, datum compares the host with the manifests and fixes the differences.
///
/// Such a difference is called drift.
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
    /// Read the settings from this file [default: /etc/datum/agent.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The name of the host [default: `host` in the settings, or else the machine's name]
    #[arg(long, global = true, value_name = "NAME", value_parser = host_name)]
    pub(crate) host: Option<String>,
    /// The state directory [default: /var/lib/datum for root, ~/.local/state/datum for others]
    #[arg(long, global = true, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Print the result as one JSON object (the same as --output json)
    #[arg(long, global = true)]
    json: bool,
    /// The format of the result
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
    /// Change this host to match the manifests, in one pass
    #[command(visible_alias = "reconcile")]
    Converge(Converge),
    /// Show the changes that `converge` would make, without making them
    Plan(Plan),
    /// Show how this host differs from the manifests
    Diff(Inspection),
    /// Show the current state of each resource on this host
    Observe(Inspection),
    /// Show the facts about this host that manifests can use
    Facts,
    /// Check the manifests for errors, for every host or only for --host
    Validate {
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        facts: AssumedFacts,
        /// Treat warnings as errors
        #[arg(long)]
        strict: bool,
    },
    /// Show a host's resources with all values filled in, and their digest
    Render {
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        facts: AssumedFacts,
    },
    /// Show where each field of a resource came from
    Explain {
        /// The resource to explain, such as 'File[motd]'
        #[arg(value_name = "REF", value_parser = Reference::of_any_type)]
        reference: Reference,
        #[command(flatten)]
        manifests: Manifests,
        #[command(flatten)]
        facts: AssumedFacts,
    },
    /// Show which hosts are affected by the changes between two Git revisions
    Affected(Affected),
    /// Print a graph of a host's resources and dependencies, for Graphviz or Mermaid
    Graph(super::authoring::Graph),
    /// Write manifests for packages, files and other things that exist on this host
    Import(super::authoring::Import),
    /// Show the resource types, their fields, and their providers on this host
    Types(super::authoring::Types),
    /// Print the JSON Schema of a manifest, for editors
    Schema {
        /// Also include the types that the Extensions in these manifests declare
        path: Option<PathBuf>,
    },
    /// Test an extension, which is a program that adds a resource type
    #[command(subcommand)]
    Extension(super::extension::Extension),
    /// Manage encrypted secrets that are stored with the manifests
    #[command(subcommand)]
    Secret(super::secret::Secret),
    /// Build a .deb or .rpm package of the manifests, for hosts to install
    Bundle(super::rollout::Bundle),
    /// Show the status of many hosts, or manage their reboot lock
    #[command(subcommand)]
    Fleet(super::rollout::Fleet),
    /// Create the files of a minimal fleet, or add an extension to your manifests
    Init(Init),
    /// Show the revision of the manifests that this host has accepted
    Revision {
        #[command(subcommand)]
        action: Option<RevisionAction>,
    },
    /// Show the result of the latest pass, and the restarts that are still owed
    Status {
        /// List every resource, not only the resources that need attention
        #[arg(long)]
        resources: bool,
    },
    /// List resources that were removed from the manifests but are still on this host
    Orphans(super::orphans::Orphans),
    /// List earlier passes that made changes, failed or found drift, or show one pass
    History(super::history::History),
    /// List or print the backups of files that datum overwrote or removed
    #[command(subcommand)]
    Backup(super::history::Backup),
    /// Run the agent in the foreground, to keep this host matching the manifests
    Agent,
    /// Pause the agent's changes for some time (the agent still reports drift)
    Pause {
        /// How long to pause, such as 30m or 2h
        #[arg(long = "for", value_name = "TIME", default_value = "30m")]
        length: Period,
        /// The reason for the pause, which `datum status` shows
        #[arg(long, value_name = "TEXT", default_value = "no reason given")]
        reason: String,
    },
    /// End a pause, so that the agent makes changes again
    Resume,
    /// Reboot this host if it needs a reboot
    ///
    /// If the settings have a reboot lock, datum first takes a slot of that lock.
    Reboot,
    /// Check datum's own settings
    #[command(subcommand)]
    Config(Config),
    /// Print a completion script for a shell
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    Manpages { directory: PathBuf },
    /// Show the version
    Version,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Config {
    /// Check the settings file, and show the settings that apply
    Check,
}

#[derive(Debug, Subcommand)]
pub(crate) enum RevisionAction {
    /// Accept the next trusted revision, even if it doesn't descend from the accepted revision
    Reset,
}

#[derive(Debug, Args)]
pub(crate) struct Affected {
    /// The path of the manifests, inside a Git work tree [default: .]
    path: Option<PathBuf>,
    /// Another way to specify PATH
    #[arg(long, value_name = "PATH", conflicts_with = "path")]
    repo: Option<PathBuf>,
    /// The older revision
    #[arg(long, value_name = "REV")]
    pub(crate) from: String,
    /// The newer revision
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    pub(crate) to: String,
    /// Compare --from with the current files, including uncommitted changes
    #[arg(long, conflicts_with = "to")]
    pub(crate) worktree: bool,
    /// Show each change once, with the hosts that it affects
    #[arg(long)]
    pub(crate) diff: bool,
    /// The output format (use markdown for a comment on a pull request)
    #[arg(long, default_value = "text")]
    pub(crate) format: ReviewFormat,
    /// List the changed resources of one host (requires --host)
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
    /// The directory to create the files in
    #[arg(default_value = ".")]
    pub(crate) dir: PathBuf,
    /// The name of the fleet
    #[arg(long, default_value = "fleet", value_parser = host_name)]
    pub(crate) name: String,
    /// Also create an example resource, and a role that overrides it
    #[arg(long)]
    pub(crate) with_examples: bool,
    /// Copy this extension into DIR/extensions, and create no fleet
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
    /// Also save the plan to this file, for use with `converge --expect`
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Converge {
    #[command(flatten)]
    pub(crate) manifests: Manifests,
    /// Whether to fix differences [default: enforce with a PATH, or else the configured mode]
    #[arg(long)]
    pub(crate) mode: Option<Mode>,
    #[command(flatten)]
    pub(crate) only: Only,
    /// Make changes only if they still match the plan that `plan --out` saved in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) expect: Option<PathBuf>,
    /// If another pass is running, wait for it to end, with no time limit
    #[arg(long)]
    pub(crate) wait: bool,
    /// Fail if any resource is skipped
    #[arg(long)]
    pub(crate) strict: bool,
}
