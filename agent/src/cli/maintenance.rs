//! `reboot`, `fleet lock`, and what `status` and `converge` have to do with maintenance.

use clap::Args;
use datum_manifests::printable;
use datum_providers::Failure;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::Context;
use super::options::one_line;
use crate::error::{Error, Exit};
use crate::reboot::{self, Health, Holder, RebootLock, Rebooter};
use crate::report::Report;
use crate::settings::{Group, RebootMode, Settings};
use crate::state::{Locked, StateDirectory};
use crate::view::{self, ProgressPrinter};

#[derive(Debug, Args)]
pub(crate) struct Lock {
    /// The group of hosts [default: `maintenance.lock.group` in the settings]
    #[arg(long, value_name = "NAME", value_parser = one_line::<Group>)]
    group: Option<Group>,
    /// Release the slot of this host, for a host that will not come back from its reboot
    #[arg(long, value_name = "HOST")]
    release: Option<String>,
}

pub(super) fn reboot(context: &Context) -> Result<Exit, Error> {
    let settings = &context.settings;
    if settings.maintenance.reboot == RebootMode::Never {
        let help = "set `maintenance.reboot` to `manual` in the settings";
        return Err(Failure::new("the settings don't let datum reboot this host")
            .help(help)
            .into());
    }
    if !nix::unistd::geteuid().is_root() {
        return Err(Failure::new("only root can reboot the host").help("run datum as root").into());
    }
    let directory = StateDirectory::at(settings.state()?);
    let state = super::pass::lock(&directory, &ProgressPrinter::new(), false)?;
    let causes = reboot::causes(settings, &directory)?;
    if !causes.is_empty() {
        let options = settings.provider_options()?;
        let mut rebooter = Rebooter::open(settings, &state)?;
        rebooter.end_row();
        let transaction = || datum_providers::reboot::transaction(&options);
        rebooter
            .reboot(&causes, || transaction().map(|who| format!("a reboot has to wait: {who}")))?;
    }
    let names = Vec::from_iter(causes.keys());
    let result =
        json!({"format": 1, "error": null, "rebooting": !causes.is_empty(), "rebootCauses": names});
    context.show(&result, &[], || match causes.is_empty() {
        true => "no reboot is owed\n".into(),
        false => format!("rebooting for {}\n", printable(&reboot::names(&causes))),
    })?;
    Ok(Exit::Done)
}

/// Lets a host without an agent give its slot back. Returns a warning if it can't.
pub(super) fn release_after(
    settings: &Settings,
    state: &Locked,
    report: &Report,
) -> Option<String> {
    settings.maintenance.lock.as_ref()?;
    let released = Rebooter::open(settings, state)
        .and_then(|mut it| it.release_if_done(Health::of(Some(report))));
    released.err().map(|failure| format!("can't give back the slot of the reboot lock: {failure}"))
}

pub(super) fn lock(context: &Context, args: &Lock) -> Result<Exit, Error> {
    let settings = context.settings.maintenance.lock.as_ref().ok_or_else(|| {
        Failure::new("the settings have no `maintenance.lock`")
            .help("run this on a host of the fleet, or name the fleet's settings with `--config`")
    })?;
    let group = args.group.as_ref().map_or(&settings.group, |Group(name)| name);
    let lock = RebootLock::new(settings, group)?;
    let mut holders = lock.holders()?;
    if let Some(host) = &args.release {
        if !holders.iter().any(|holder| holder.host == *host) {
            let message = format!("{} holds no slot in the group {group}", printable(host));
            return Err(Failure::new(message).help("`datum fleet lock` lists the holders").into());
        }
        lock.release(host)?;
        holders.retain(|holder| holder.host != *host);
    }
    // Only the hosts of another group know how many slots that group has.
    let slots = (*group == settings.group).then_some(settings.slots);
    let result = json!({
        "format": 1,
        "error": null,
        "group": group,
        "slots": slots,
        "holders": holders,
        "released": args.release,
    });
    context.show(&result, &[], || {
        let released = args.release.iter().map(|host| format!("released {}\n", printable(host)));
        let total = slots.map(|slots| format!(" of {slots}")).unwrap_or_default();
        let headline = format!("{group}: {} taken{total}\n", view::count(holders.len(), "slot"));
        released.chain([headline]).chain(holders.iter().map(holder_line)).collect()
    })?;
    Ok(Exit::Done)
}

fn holder_line(Holder { host, since, .. }: &Holder) -> String {
    let since = since.map(|time| format!("  since {}", view::when(time))).unwrap_or_default();
    format!("  {}{since}\n", printable(host))
}

/// What `status` says of a host that has settings under `maintenance`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    window_open: bool,
    /// When the window closes, or the next one opens.
    until: Option<Timestamp>,
    reboot: RebootMode,
    holds_slot: bool,
    #[serde(skip)]
    has_windows: bool,
}

impl Summary {
    pub(super) fn of(settings: &Settings, state: &StateDirectory) -> Option<Self> {
        let maintenance = Some(&settings.maintenance).filter(|it| it.is_configured())?;
        let (phase, _) = settings.window_phase();
        Some(Self {
            window_open: !phase.is_closed(),
            until: phase.ends(),
            reboot: maintenance.reboot,
            holds_slot: reboot::may_hold_a_slot(state),
            has_windows: !maintenance.windows.is_empty(),
        })
    }

    pub(super) fn text(&self) -> String {
        let window = match (self.window_open, self.until) {
            (true, Some(until)) => format!("a window is open until {until:.0}"),
            (true, None) if self.has_windows => "a window is always open".into(),
            (true, None) => "there is no window, so no change waits".into(),
            (false, Some(until)) => format!("the next window opens at {until:.0}"),
            (false, None) => "the time of the next window is unknown".into(),
        };
        let slot = "\nthis host has claimed a slot of the reboot lock";
        window + if self.holds_slot { slot } else { "" }
    }
}
