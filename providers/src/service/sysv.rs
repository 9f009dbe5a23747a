//! Units that systemd makes from the scripts in /etc/init.d.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use super::systemctl::Unit;
use crate::commands::read_only;
use crate::{command, mounts};

const DIRECTORIES: [&str; 2] = ["/etc/init.d", "/etc/rc.d/init.d"];
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether a script has this unit's name. `systemctl` hands such a unit to another program.
pub(super) fn has_script(unit: &str) -> bool {
    script_paths(unit).any(|path| Path::new(&path).exists())
}

/// The places where a script would make this unit.
pub(super) fn script_paths(unit: &str) -> impl Iterator<Item = String> {
    let name = unit.strip_suffix(".service");
    DIRECTORIES.iter().filter_map(move |directory| Some(format!("{directory}/{}", name?)))
}

/// What is left of a script that systemd calls active, although none of its processes runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remains {
    /// The script's `status` says that its daemon is gone.
    Dead,
    /// The script can't say whether it should have a daemon.
    Unknown,
}

impl Remains {
    pub(super) fn describe(self, unit: &Unit) -> String {
        let (id, script) = (unit.id(), unit.get("SourcePath"));
        match self {
            Self::Dead => format!(
                "systemd calls {id} active, but `{script} status` says that its daemon has ended"
            ),
            Self::Unknown => format!(
                "no process of {script} is left, and the script has no `status` that says whether \
                 this is normal"
            ),
        }
    }
}

/// systemd keeps a script's unit active whatever becomes of its daemon, so the script is asked.
pub(super) fn remains(unit: &Unit) -> Option<Remains> {
    let script = Path::new(unit.get("SourcePath"));
    if unit.get("SubState") != "exited" || !DIRECTORIES.iter().any(|it| script.starts_with(it)) {
        return None;
    }
    // A script that doesn't know `status` may start its daemon for any word.
    if !mounts::read_text(script).is_ok_and(|text| knows_status(&text)) {
        return Some(Remains::Unknown);
    }
    let code = OnceLock::new();
    let ask = || {
        let mut status = command::program(unit.get("SourcePath"));
        // The libraries for init scripts would otherwise only ask systemd.
        status
            .arg("status")
            .envs([("SYSTEMCTL_SKIP_REDIRECT", "1"), ("_SYSTEMCTL_SKIP_REDIRECT", "1")]);
        code.get_or_init(|| command::run(&mut status, STATUS_TIMEOUT).ok()?.status.code());
    };
    // A plan asks too, and must change nothing.
    let asked = read_only::on_threads(1, &ask);
    // The LSB gives the statuses 1 to 3 to a daemon that doesn't run.
    match asked.ok().and(code.into_inner().flatten()) {
        Some(0) => None,
        Some(1..=3) => Some(Remains::Dead),
        _ => Some(Remains::Unknown),
    }
}

/// Whether a `case` has a branch for `status` that no action shares, or Debian's library supplies one.
fn knows_status(script: &str) -> bool {
    let is_for_status = |patterns: &str| {
        let words = || patterns.split('|').map(|it| it.trim_matches(['(', '"', '\'']));
        let is_action =
            |word: &str| ["start", "stop", "reload", "*"].iter().any(|it| word.contains(it));
        words().any(|word| word == "status") && !words().any(is_action)
    };
    let code = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = Vec::from_iter(code.flat_map(str::split_whitespace)).join(" ");
    code.replace(" |", "|").replace("| ", "|").split(' ').any(|word| {
        word.ends_with("/init-d-script")
            || word.split_once(')').is_some_and(|it| is_for_status(it.0))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_branch_for_status_counts() {
        for (script, expected) in [
            ("case $1 in\n  status) check ;;", true),
            ("case $1 in 'status')check;;", true),
            ("case $1 in status | check) ;;", true),
            (". /lib/init/init-d-script", true),
            ("echo 'Usage: {start|stop|status}'", false),
            ("# status) is not supported", false),
            ("case $1 in stop|reload|status) exit 3 ;;", false),
        ] {
            assert_eq!(knows_status(script), expected, "{script}");
        }
    }
}
