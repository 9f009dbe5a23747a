//! Locales. Debian generates those that /etc/locale.gen lists, and Red Hat ships them as packages.

use std::collections::HashSet;
use std::path::Path;

use datum_manifests::{Desired, Kind, Locale, Resource, Target, Value, Want};

use crate::failure::{Failure, Obstacle, Until};
use crate::fs::Filesystem;
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching, one_by_one,
};
use crate::support::lines;
use crate::{command, mounts};

/// The locales that this host can generate, each with its character set.
const SUPPORTED: [&str; 2] = ["/usr/share/i18n/SUPPORTED", "/usr/local/share/i18n/SUPPORTED"];
const ARCHIVE: &str = "/usr/lib/locale/locale-archive";

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    Ok(Box::new(Glibc { files, options }))
}

struct Glibc<'a> {
    files: Filesystem<'a>,
    options: &'a Options,
}

fn declared(resource: &Resource) -> Result<&Locale, Failure> {
    match &*resource.desired {
        Desired::Locale(declared) => Ok(declared),
        _ => Err(Failure::new(format!("{} is not a locale", resource.reference))),
    }
}

/// Newer versions of Debian make the first of these a symlink to the second, which systemd reads.
fn file_of_default() -> &'static str {
    let (debian, systemd) = ("/etc/default/locale", "/etc/locale.conf");
    let is_debian = Path::new("/etc/debian_version").exists() && !Path::new(debian).is_symlink();
    if is_debian { debian } else { systemd }
}

fn names(line: &str, locale: &str) -> bool {
    line.split_whitespace().next().is_some_and(|name| Locale::normal(name) == locale)
}

fn names_in(list: &str) -> HashSet<String> {
    list.lines().filter_map(|line| line.split_whitespace().next()).map(Locale::normal).collect()
}

fn language_of(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix("LANG=")?.trim_matches(['"', '\'']))
}

/// Returns the line of /etc/locale.gen that generates the locale, if this host can do that.
fn line_for(locale: &str) -> Option<String> {
    command::locate("locale-gen")?;
    let supported = String::from_iter(SUPPORTED.iter().filter_map(|it| mounts::read_text(it).ok()));
    supported.lines().find(|line| names(line, locale)).map(String::from)
}

/// The C library has these itself.
fn is_built_in(locale: &str) -> bool {
    matches!(locale, "C" | "POSIX" | "C.utf8")
}

/// What the host has, read once for all the locales of a batch.
struct Survey {
    listed: HashSet<String>,
    available: HashSet<String>,
    /// The file that sets the default. It matters only to a locale that is present.
    settings: Result<String, Failure>,
}

impl Survey {
    fn observe(&self, resource: &Resource) -> Result<Observation, Failure> {
        let locale = resource.target.name();
        let is_listed = self.listed.contains(locale);
        if !(self.available.contains(locale) || is_listed && resource.desired.is_absent()) {
            return Ok(Observation::absent());
        }
        let settings = self.settings.as_ref().map_err(Clone::clone)?;
        let language = settings.lines().filter_map(language_of).next_back();
        let is_default = language.is_some_and(|it| names(it, locale));
        let mut observation = Observation::present().with("default", Value::Flag(is_default));
        // An upgrade of the C library generates only the listed locales again.
        if !resource.desired.is_absent() && !is_built_in(locale) && line_for(locale).is_some() {
            observation.fields.push(("listed", Value::Flag(is_listed)));
            observation.implied.push(Want::new("listed", Value::Flag(true)));
        }
        Ok(observation)
    }
}

impl Glibc<'_> {
    fn run(&self, program: &str, arguments: &[&str]) -> Result<String, Failure> {
        command::run(command::program(program).args(arguments), self.options.action_timeout)?
            .success()
    }

    fn read(&self, path: &str) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.files.read_own(path)?.unwrap_or_default()).into())
    }

    fn available(&self) -> Result<HashSet<String>, Failure> {
        self.run("locale", &["--all-locales"]).map(|listing| names_in(&listing))
    }

    fn survey(&self) -> Result<Survey, Failure> {
        Ok(Survey {
            listed: names_in(&self.read(Locale::LIST)?),
            available: self.available()?,
            settings: self.read(file_of_default()),
        })
    }

    fn check(&self, change: &Change<'_>) -> Result<Vec<String>, Obstacle> {
        let locale = change.resource.target.name();
        if !change.sets("state") || !is_built_in(locale) && line_for(locale).is_some() {
            return Ok(Vec::new());
        }
        if change.resource.desired.is_absent() {
            let failure =
                Failure::new(format!("{locale} was not generated here, so it can't be removed"));
            return Err(failure.help("remove the Package that installs the locale").always());
        }
        if command::locate("locale-gen").is_some() {
            let failure = Failure::new(format!(
                "there is no locale {}",
                declared(change.resource)?.written(change.resource.reference.name())
            ));
            return Err(failure.help(format!("choose one from {}", SUPPORTED[0])).always());
        }
        let package = match Path::new("/etc/debian_version").exists() {
            true => "locales".into(),
            false => {
                format!("glibc-langpack-{}", locale.split(['_', '.']).next().unwrap_or_default())
            }
        };
        Err(Failure::new(format!("this host lacks the locale {locale}, and can't generate it"))
            .help(format!("declare the Package {package}, and require it"))
            .until(Until::AnyChanges(vec![Target::Package(package)]), &[]))
    }

    fn set(&self, change: &Change<'_>, context: &dyn ApplyContext) -> Result<(), Failure> {
        let (locale, is_absent) =
            (change.resource.target.name(), change.resource.desired.is_absent());
        if change.sets("state") || change.sets("listed") {
            let line = line_for(locale).filter(|_| !is_absent);
            let edit = |old: &[u8]| lines::replace(old, |it| names(it, locale), line.as_deref());
            self.files.edit_own(Locale::LIST, edit, context)?;
        }
        if change.sets("state") && !is_absent {
            context.progress(&format!("generating {locale}"));
            self.run("locale-gen", &["--keep-existing"])?;
        } else if is_absent && self.available()?.contains(locale) {
            self.run("localedef", &["--delete-from-archive", "--", locale])?;
        }
        if !change.sets("default") {
            return Ok(());
        }
        let line = format!(
            "LANG={}",
            declared(change.resource)?.written(change.resource.reference.name())
        );
        let edit = |old: &[u8]| lines::replace(old, |it| language_of(it).is_some(), Some(&line));
        self.files.edit_own(file_of_default(), edit, context)
    }
}

impl Provider for Glibc<'_> {
    fn name(&self) -> &'static str {
        "locale"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        match self.survey() {
            Ok(survey) => resources.iter().map(|resource| survey.observe(resource)).collect(),
            Err(failure) => vec![Err(failure); resources.len()],
        }
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        one_by_one::forecast(changes, |it| self.check(it))
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        one_by_one::apply(changes, context, |it| self.check(it), |it| self.set(it, context))
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Glibc<'_> {
    fn watches(&self, _: &Resource, _: &Target) -> Vec<Watch> {
        [ARCHIVE, file_of_default()].map(|path| Watch::Path(path.into())).into()
    }
}

impl Importing for Glibc<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        let list = self.read(Locale::LIST)?;
        let names = list.lines().filter_map(|line| line.split_whitespace().next());
        Ok(names.filter(|name| !name.starts_with('#')).map(String::from).collect())
    }

    fn import(&self, _: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        draft.leave_out_if("default", Value::Flag(false));
        Ok(())
    }
}
