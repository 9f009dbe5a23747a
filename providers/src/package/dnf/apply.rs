//! Carries a batch out: locks, one refresh if the index is in the way, the transactions, the marks.

use super::marks::{self, Reasons};
use super::program::{self, Dnf, EXACT, NO_REFRESH};
use super::rpm::split;
use super::solve::Solver;
use super::{LOCKS, Rpms, transactions, wants_a_hold};
use crate::failure::Failure;
use crate::package::occasion::Occasion;
use crate::package::request::Request;
use crate::package::transaction::{self, End};
use crate::package::{package, running};
use crate::provider::{ApplyContext, Change, Outcome};

struct Session<'a> {
    rpms: &'a Rpms<'a>,
    dnf: Dnf,
    context: &'a dyn ApplyContext,
    /// Once a transaction has been left running, the batch begins nothing more.
    has_left_one: bool,
    outcomes: Vec<Outcome>,
}

pub(super) fn apply(
    rpms: &Rpms<'_>,
    changes: &[Change<'_>],
    context: &dyn ApplyContext,
) -> Vec<Outcome> {
    let (dnf, outcomes) =
        (Dnf::applying(rpms.options.action_timeout), vec![Ok(Vec::new()); changes.len()]);
    let mut session = Session { rpms, dnf, context, has_left_one: false, outcomes };
    let everyone = Vec::from_iter(0..changes.len());
    let ready = crate::require_root("change packages").and_then(|()| session.wait());
    match ready.and_then(|()| transactions(changes, &rpms.installed()?)) {
        Ok(groups) => groups.iter().for_each(|group| session.settle_or_fail(group)),
        Err(failure) => return vec![Err(failure); changes.len()],
    }
    if !session.has_left_one {
        Reasons::keep(rpms.options);
    }
    if let Err(failure) = session.set_marks(changes) {
        session.fail(&everyone, &failure);
    }
    session.outcomes
}

impl Session<'_> {
    fn wait(&self) -> Result<(), Failure> {
        self.may_begin()?;
        transaction::wait_for_turn(&LOCKS, self.rpms.options, self.context)
    }

    fn may_begin(&self) -> Result<(), Failure> {
        if self.has_left_one {
            return Err(transaction::not_begun());
        }
        Ok(self.context.may_begin()?)
    }

    fn fail(&mut self, members: &[usize], failure: &Failure) {
        for &index in members {
            if self.outcomes[index].is_ok() {
                self.outcomes[index] = Err(failure.clone());
            }
        }
    }

    fn refresh(&self) -> Result<(), Failure> {
        self.may_begin()?;
        self.context.progress("refreshing the package index");
        self.rpms.refreshed.get_or_init(|| self.dnf.refresh());
        Ok(())
    }

    fn settle_or_fail(&mut self, requests: &[Request<'_>]) {
        if let Err(failure) = self.settle(requests) {
            self.fail(&Vec::from_iter(requests.iter().map(|request| request.index)), &failure);
        }
    }

    fn settle(&mut self, requests: &[Request<'_>]) -> Result<(), Failure> {
        self.wait()?;
        self.context.progress("working out the transaction");
        let installed = self.rpms.installed()?;
        let requests: Vec<_> = requests.iter().filter(|it| !installed.meet(it)).copied().collect();
        let occasion = Occasion::Pass(self.context);
        let solution =
            Solver::new(&self.dnf, &installed, self.rpms.manifest, occasion).solve(&requests);
        let complaints = self.rpms.refreshed.get().map(String::as_str);
        if complaints.is_none() && solution.wants_refresh() {
            self.refresh()?;
            return self.settle(&requests);
        }
        for (request, refusal) in solution.refused {
            self.outcomes[request.index] = Err(refusal.after_refresh(complaints));
        }
        let Some(first) = solution.accepted.first() else { return Ok(()) };
        self.may_begin()?;
        let mut dnf = transaction::detached("dnf", self.rpms.options);
        dnf.args(&solution.transaction.arguments).args(EXACT).args([NO_REFRESH, "--assumeyes"]);
        match transaction::run(&mut dnf, self.rpms.options, self.context)? {
            End::Left(failure) => {
                self.has_left_one = true;
                Err(failure)
            }
            End::Failed(output) => {
                self.note_failed_scripts(&solution.accepted);
                self.retry(&solution.accepted, &output)
            }
            End::Succeeded => {
                self.outcomes[first.index] = Ok(solution.transaction.notes());
                self.note_failed_scripts(&solution.accepted);
                Ok(())
            }
        }
    }

    /// rpm counts a package as installed whatever its later scripts do, and dnf then exits 0.
    fn note_failed_scripts(&mut self, accepted: &[Request<'_>]) {
        let output = transaction::tail(&running::log(self.rpms.options));
        for line in output.lines().filter(|line| line.contains("scriptlet failed")) {
            let is_named = |it: &&Request<'_>| line.contains(&format!("({}-", split(it.name).0));
            let member = accepted.iter().find(is_named).or(accepted.first());
            if let Some(Ok(notes)) = member.map(|it| &mut self.outcomes[it.index]) {
                notes.push(line.trim().into());
            }
        }
    }

    /// After a failed transaction, finds out whose failure it was.
    fn retry(&mut self, accepted: &[Request<'_>], output: &str) -> Result<(), Failure> {
        let installed = self.rpms.installed()?;
        let unmet: Vec<_> = accepted.iter().filter(|it| !installed.meet(it)).copied().collect();
        if self.rpms.refreshed.get().is_none()
            && output.to_ascii_lowercase().contains("download")
            && !output.contains("GPG")
        {
            self.refresh()?;
            return self.settle(&unmet);
        }
        for request in unmet {
            match accepted {
                [_] => {
                    self.outcomes[request.index] =
                        Err(transaction::failure("dnf", &request, output, self.rpms.options))
                }
                _ => self.settle_or_fail(&[request]),
            }
        }
        Ok(())
    }

    fn set_marks(&mut self, changes: &[Change<'_>]) -> Result<(), Failure> {
        let (installed, held) = (self.rpms.installed()?, marks::held());
        let automatic = Reasons::read(self.rpms.options)?.automatic;
        let (mut manual, mut unhold, mut hold) = (Vec::new(), Vec::new(), Vec::new());
        for (index, change) in changes.iter().enumerate() {
            let (name, is_there) = (
                split(change.resource.target.name()).0,
                installed.has(change.resource.target.name()),
            );
            let stays = is_there && !change.resource.desired.is_absent();
            let is_ours = package(change.resource)?.hold.is_some() && self.outcomes[index].is_ok();
            // A lock names a version, so it is made anew for another.
            let is_moved = change.sets("version") || change.sets("state");
            let holds = stays && wants_a_hold(change.resource);
            manual.extend((stays && automatic.contains(name)).then_some((index, name)));
            unhold.extend(
                (is_ours && held.contains(name) && (is_moved || !holds)).then_some((index, name)),
            );
            hold.extend(
                (is_ours && holds && (is_moved || !held.contains(name))).then_some((index, name)),
            );
        }
        let by_user = if program::is_dnf5() { "user" } else { "install" };
        let all = [
            (["mark", by_user], manual),
            (["versionlock", "delete"], unhold),
            (["versionlock", "add"], hold),
        ];
        for (words, due) in all.into_iter().filter(|(_, due)| !due.is_empty()) {
            let (members, names): (Vec<_>, Vec<_>) = due.into_iter().unzip();
            let able = if words[0] == "mark" { Ok(()) } else { marks::require_versionlock() };
            let marked = able.and_then(|()| {
                self.may_begin()?;
                self.dnf.ask(&[&words[..], &["--assumeyes"], &names].concat())?.success()
            });
            if let Err(failure) = marked {
                self.fail(&members, &failure);
            }
        }
        Ok(())
    }
}
