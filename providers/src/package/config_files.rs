//! What `import` asks of the package manager: which config files someone has edited.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use crate::command;
use crate::failure::Failure;

/// Config files that a package's script writes, such as sshd_config, as `md5 path`.
const UCF_SUMS: &str = "/var/lib/ucf/hashfile";

fn is_regular(path: &str) -> bool {
    Path::new(path).symlink_metadata().is_ok_and(|it| it.is_file())
}

pub(super) fn edited_under_dpkg(timeout: Duration) -> Result<BTreeSet<String>, Failure> {
    let format = "--showformat=${db:Status-Status}\\n${Conffiles}\\n";
    let listing = command::run(command::program("dpkg-query").args(["--show", format]), timeout)?
        .success()?;
    let (mut shipped, mut is_installed) = (HashMap::new(), false);
    for line in listing.lines() {
        match line.strip_prefix(' ').and_then(|it| it.rsplit_once(' ')) {
            // An obsolete one has that word where its sum would be last.
            Some((path, sum)) => {
                shipped.extend((is_installed && sum.len() == 32).then_some((path, sum)))
            }
            None => is_installed = line == "installed",
        }
    }
    let ucf = std::fs::read_to_string(UCF_SUMS).unwrap_or_default();
    shipped.extend(
        ucf.lines().filter_map(|line| line.split_once(' ')).map(|(sum, path)| (path.trim(), sum)),
    );
    shipped.retain(|path, _| is_regular(path));
    // It exits 1 if it can't read some, and those then count as edited, for `import` to tell of.
    let sums = command::run(
        command::program("md5sum").args(["--zero", "--"]).args(shipped.keys()),
        timeout,
    )?;
    let sums: HashMap<_, _> = sums
        .stdout
        .split('\0')
        .filter_map(|it| it.split_once("  "))
        .map(|(sum, path)| (path, sum))
        .collect();
    Ok(shipped
        .into_iter()
        .filter(|(path, sum)| sums.get(path) != Some(sum))
        .map(|(path, _)| path.into())
        .collect())
}

/// Lines such as `S.5....T.  c /etc/hosts`, in which the 5 is a digest that differs.
pub(super) fn edited_under_rpm(timeout: Duration) -> Result<BTreeSet<String>, Failure> {
    let mut rpm = super::dnf::rpm::on_all("--verify");
    // It exits 1 whenever it finds anything.
    let output = command::run(rpm.args(["--configfiles", "--nodeps", "--noscripts"]), timeout)?;
    if output.stdout.is_empty() {
        return output.success().map(|_| BTreeSet::new());
    }
    let rows = output.stdout.lines().filter_map(|line| line.split_once(" c /"));
    let edited = rows.filter(|(tests, _)| tests.contains('5')).map(|(_, path)| format!("/{path}"));
    Ok(edited.filter(|path| is_regular(path)).collect())
}
