//! Carries a batch out: locks, one refresh if the index is in the way, the transaction, the marks.

use std::cell::Cell;
use std::process::Command;

use serde::Serialize;

use super::dpkg::{self, Database};
use super::index::{EXACT, Index};
use super::solve::Solver;
use super::{Apt, LOCKS, interrupted};
use crate::command;
use crate::failure::Failure;
use crate::package::occasion::Occasion;
use crate::package::package;
use crate::package::request::{self, Request};
use crate::package::transaction::{self, End};
use crate::provider::{ApplyContext, Change, Outcome};
use crate::record::{self, Format};

/// Never a question, and a config file that is already in place stays.
const KEEP_CONFIG: [&str; 2] = ["--force-confdef", "--force-confold"];

/// On disk while a transaction of ours may be unfinished.
#[derive(Serialize)]
struct Marker {
    format: Format,
}

pub(super) struct Session<'a> {
    apt: &'a Apt<'a>,
    context: &'a dyn ApplyContext,
    /// Once a transaction has been left running, the batch begins nothing more.
    has_left_one: Cell<bool>,
    outcomes: Vec<Outcome>,
}

impl<'a> Session<'a> {
    pub(super) fn new(apt: &'a Apt<'a>, context: &'a dyn ApplyContext) -> Self {
        Self { apt, context, has_left_one: Cell::new(false), outcomes: Vec::new() }
    }

    pub(super) fn apply(mut self, changes: &[Change<'_>]) -> Vec<Outcome> {
        self.outcomes = vec![Ok(Vec::new()); changes.len()];
        let ready = crate::require_root("change packages").and_then(|()| self.ready());
        let database = ready.and_then(|()| self.apt.database());
        let groups = match database
            .and_then(|database| request::by_recommends(changes, |it| it.is_met(&database)))
        {
            Ok(groups) => groups,
            Err(failure) => return vec![Err(failure); changes.len()],
        };
        for group in groups {
            self.settle_or_fail(&group);
        }
        if let Err(failure) = self.set_marks(changes) {
            self.outcomes
                .iter_mut()
                .filter(|it| it.is_ok())
                .for_each(|it| *it = Err(failure.clone()));
        }
        self.outcomes
    }

    fn wait(&self) -> Result<(), Failure> {
        if self.has_left_one.get() {
            return Err(transaction::not_begun());
        }
        transaction::wait_for_turn(&LOCKS, self.apt.options, self.context)
    }

    /// Waits for others to finish, and for dpkg to be in a state that apt accepts.
    fn ready(&self) -> Result<(), Failure> {
        self.wait()?;
        self.finish_ours()?;
        if dpkg::was_interrupted() { Err(interrupted()) } else { Ok(()) }
    }

    /// Finishes a transaction of ours that was cut off. Says whether there was one.
    pub(super) fn finish_ours(&self) -> Result<bool, Failure> {
        if !self.apt.marker().exists()
            || transaction::in_progress(&LOCKS, self.apt.options).is_some()
        {
            return Ok(false);
        }
        if !dpkg::was_interrupted() && !self.apt.database()?.has_unfinished() {
            return record::remove(&self.apt.marker()).map(|()| false);
        }
        let mut failed = self.transact(
            self.noninteractive("dpkg").args(KEEP_CONFIG).args(["--configure", "--pending"]),
        )?;
        let halves = self.apt.database()?.half_installed();
        if !halves.is_empty() {
            failed = self
                .transact(self.install().args(["--reinstall", "--no-remove", "--"]).args(halves))?;
        }
        match failed {
            None => Ok(true),
            Some(output) => Err(Failure::new(
                "can't finish a package transaction that was interrupted",
            )
            .quote(&output)
            .help("run `dpkg --configure -a` and `apt-get -f install`, and mend what they report")),
        }
    }

    /// Runs dpkg, or apt with dpkg below it. Gives the end of its output if it fails.
    fn transact(&self, command: &mut Command) -> Result<Option<String>, Failure> {
        // The marker must not claim a transaction that never begins.
        self.context.may_begin()?;
        record::write(&self.apt.marker(), &Marker { format: Format })?;
        let output = match transaction::run(command, self.apt.options, self.context)? {
            End::Left(failure) => {
                self.has_left_one.set(true);
                return Err(failure);
            }
            End::Failed(output) => Some(output),
            End::Succeeded => None,
        };
        if !dpkg::was_interrupted() {
            record::remove(&self.apt.marker())?;
        }
        Ok(output)
    }

    fn settle_or_fail(&mut self, requests: &[Request<'_>]) {
        if let Err(failure) = self.settle(requests) {
            for outcome in requests.iter().map(|request| request.index) {
                if self.outcomes[outcome].is_ok() {
                    self.outcomes[outcome] = Err(failure.clone());
                }
            }
        }
    }

    fn settle(&mut self, requests: &[Request<'_>]) -> Result<(), Failure> {
        self.ready()?;
        self.context.progress("working out the transaction");
        let database = self.apt.database()?;
        let mut requests: Vec<_> =
            requests.iter().filter(|it| !it.is_met(&database)).copied().collect();
        let (complaints, unfetched) =
            (self.apt.refreshed.get().map(String::as_str), self.apt.unfetched());
        // An older source may well have the name too, so that nothing else would call for this.
        if complaints.is_none() && !unfetched.is_empty() && requests.iter().any(|it| !it.remove) {
            self.refresh()?;
            return self.settle(&requests);
        }
        requests.retain(|request| {
            // An empty repository has no index either, but gives apt nothing to complain of.
            let awaited = self.apt.awaited(request, &unfetched).filter(|_| complaints != Some(""));
            let refusal = awaited.map(|it| request::unfetched(it).after_refresh(complaints));
            refusal.map(|failure| self.outcomes[request.index] = Err(failure)).is_none()
        });
        let index = Index { timeout: self.apt.options.action_timeout, read_only: false };
        let solver = Solver::new(index, &database, self.apt.manifest, Occasion::Pass(self.context));
        let solution = solver.solve(&requests);
        if complaints.is_none() && solution.wants_refresh() {
            self.refresh()?;
            return self.settle(&requests);
        }
        for (request, refusal) in solution.refused {
            self.outcomes[request.index] = Err(refusal.after_refresh(complaints));
        }
        let Some(first) = solution.accepted.first() else { return Ok(()) };
        let Some(output) = self.transact(self.install().args(&solution.transaction.arguments))?
        else {
            self.outcomes[first.index] = Ok(solution.transaction.notes());
            return Ok(());
        };
        self.retry(&solution.accepted, &output)
    }

    /// After a failed transaction, finds out whose failure it was.
    fn retry(&mut self, accepted: &[Request<'_>], output: &str) -> Result<(), Failure> {
        let database = self.apt.database()?;
        let unmet: Vec<_> = accepted.iter().filter(|it| !it.is_met(&database)).copied().collect();
        if self.apt.refreshed.get().is_none() && output.contains("Unable to fetch") {
            self.refresh()?;
            return self.settle(&unmet);
        }
        for request in unmet {
            let its_script_failed =
                database.get(request.name).is_some_and(|it| it.unfinished.is_some())
                    && output.lines().any(|line| line.trim() == request.name);
            if accepted.len() > 1 && !its_script_failed {
                self.settle_or_fail(&[request]);
                continue;
            }
            self.outcomes[request.index] =
                Err(transaction::failure("apt-get", &request, output, self.apt.options));
        }
        Ok(())
    }

    fn refresh(&mut self) -> Result<(), Failure> {
        self.wait()?;
        self.context.progress("refreshing the package index");
        let index = Index { timeout: self.apt.options.action_timeout, read_only: false };
        self.apt.refreshed.get_or_init(|| index.refresh());
        Ok(())
    }

    fn noninteractive(&self, program: &str) -> Command {
        let mut command = transaction::detached(program, self.apt.options);
        command.envs([
            ("DEBIAN_FRONTEND", "noninteractive"),
            ("APT_LISTCHANGES_FRONTEND", "none"),
            ("APT_LISTBUGS_FRONTEND", "none"),
            ("UCF_FORCE_CONFFOLD", "1"),
        ]);
        command
    }

    fn install(&self) -> Command {
        // For the moment between our seeing the lock free and apt taking it.
        let patience =
            format!("-oDPkg::Lock::Timeout={}", self.apt.options.action_timeout.as_secs());
        let mut apt = self.noninteractive("apt-get");
        apt.args(["install", "--yes", "--quiet", "-oDpkg::Use-Pty=0", &patience]).args(EXACT);
        apt.args(KEEP_CONFIG.map(|option| format!("-oDpkg::Options::={option}")));
        apt
    }

    /// Last, since installing a package lifts its hold.
    fn set_marks(&mut self, changes: &[Change<'_>]) -> Result<(), Failure> {
        let database = self.apt.database()?;
        for verb in ["manual", "hold", "unhold"] {
            let due = |(_, change): &(usize, &Change<'_>)| is_due(verb, change, &database);
            let (members, names): (Vec<_>, Vec<_>) = changes
                .iter()
                .enumerate()
                .filter(due)
                .map(|(index, it)| (index, it.resource.target.name()))
                .unzip();
            if names.is_empty() {
                continue;
            }
            let mut mark = command::program("apt-mark");
            mark.args([verb, EXACT[0], "--"]).args(names);
            // If an earlier wait ran out, there is no use in waiting again.
            let wait = if members.iter().any(|&index| self.outcomes[index].is_ok()) {
                self.wait()
            } else if self.has_left_one.get() {
                continue;
            } else {
                self.context.may_begin().map_err(Failure::from)
            };
            let marked = wait
                .and_then(|()| command::run(&mut mark, self.apt.options.action_timeout)?.success());
            for index in members {
                if let (Ok(_), Err(failure)) = (&self.outcomes[index], &marked) {
                    self.outcomes[index] = Err(failure.clone());
                }
            }
        }
        Ok(())
    }
}

fn is_due(verb: &str, change: &Change<'_>, database: &Database) -> bool {
    let name = change.resource.target.name();
    let hold = package(change.resource).ok().and_then(|desired| desired.hold);
    let due = match verb {
        "manual" => database.is_automatic(name),
        "hold" => hold == Some(true) && !database.is_held(name),
        _ => hold == Some(false) && database.is_held(name),
    };
    due && database.get(name).is_some() && !change.resource.desired.is_absent()
}
