use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::{Presence, Resolver, Spec, declared};
use crate::content::{Content, has_placeholder};
use crate::values::{
    AbsolutePath, Account, Arguments, Invalid, Period, SecretName, Target, TargetRef, Want,
};
use crate::yaml::{self, Shape};

/// A program that runs when a check says that it is needed, or when a trigger changes.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Command {
    /// Required. The program that makes the change, as a list of the program and its arguments.
    pub apply: Arguments,
    /// A program that exits with 0 if no change is needed. This program must not change anything.
    pub check: Option<Arguments>,
    /// Text that `check` must also print in order to pass. White space at the start and end is
    /// ignored.
    output: Option<String>,
    /// A path to check: if the path exists, no change is needed. You can't use both `creates` and
    /// `check`.
    pub creates: Option<AbsolutePath>,
    /// Run `apply` and `check` as this user, with this user's groups. The default is the user that
    /// runs datum.
    pub user: Option<Account>,
    /// The working directory of `apply` and `check`. The default is `/`.
    pub directory: Option<AbsolutePath>,
    /// Environment variables for `apply` and `check`, as a map of names to values. A value may
    /// contain a secret.
    #[serde(rename = "environment", skip_serializing)]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    written_environment: Option<Json>,
    /// Text for the standard input of `apply`. The text may contain a secret.
    #[serde(rename = "stdin", skip_serializing)]
    written_stdin: Option<String>,
    /// The time limit for each of `apply` and `check`. The default is
    /// `reconciliation.actionTimeout`.
    timeout: Option<Period>,
    #[schemars(skip)]
    #[serde(skip_deserializing, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, Content>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    pub stdin: Option<Content>,
}

impl Command {
    /// The observed value of `check` and of `creates` when nothing has to be done.
    pub const PASSES: &str = "passing";
    pub const EXISTS: &str = "present";

    pub fn output(&self) -> Option<&str> {
        self.output.as_deref().map(str::trim)
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|period| period.0)
    }

    /// Whether the programs are given a secret, so that their output must not be shown.
    pub fn is_sensitive(&self) -> bool {
        self.environment.values().chain(&self.stdin).any(|it| it.secret_parts().is_some())
    }

    fn read_environment(&mut self, resolver: &mut Resolver<'_>) -> Option<()> {
        let mut written = resolver.desired.get("environment")?.clone();
        // One expression may give the whole map.
        if !matches!(written.shape, Shape::Map(_)) && has_placeholder(&written) {
            resolver.fill(&mut written)?;
        }
        let texts: BTreeMap<String, String> =
            yaml::read(&written).map_err(|error| resolver.errors.push(error)).ok()?;
        for (name, text) in texts {
            if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') {
                let help =
                    "a variable's name can't contain `=`, and its name and value can't contain NUL";
                resolver.reject("environment", Invalid::new(&name, "can't be a variable", help));
            }
            let value = resolver.text_at(written.get(&name), &text);
            self.environment.insert(name, value);
        }
        Some(())
    }
}

impl Spec for Command {
    const ENVELOPE: &'static [&'static str] = &["runOn"];
    const SECRET_FIELDS: &'static [&'static str] = &["environment", "stdin"];
    const PROBE: &'static str = r#"{"apply": ["true"]}"#;

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        resolver.at_most_one(&["check", "creates"]);
        if self.check.is_none() && self.creates.is_none() && !resolver.has_triggers {
            let help = "add `check` or `creates`, or `runOn` beside `desired`";
            resolver.refuse("apply", "nothing says when this command is needed", help);
        }
        if self.output.is_some() && self.check.is_none() {
            resolver.refuse("output", "`output` is what `check` prints", "add `check`");
        }
        if self.timeout().is_some_and(|it| it.is_zero()) {
            resolver.refuse(
                "timeout",
                "`timeout` must be greater than zero",
                "write a time such as `30m`",
            );
        }
        self.written_environment = None;
        self.read_environment(resolver);
        let node = resolver.desired.get("stdin");
        self.stdin = self.written_stdin.take().map(|text| resolver.text_at(node, &text));
    }

    fn target(&self, name: &str) -> Target {
        Target::Named("Command", name.into())
    }

    fn secret_names(&self) -> Vec<&SecretName> {
        self.environment.values().chain(&self.stdin).flat_map(Content::secret_names).collect()
    }

    fn presence(&self) -> Option<Presence> {
        None
    }

    fn wants(&self) -> Vec<Want> {
        declared([
            Want::text("check", self.check.as_ref().map(|_| Self::PASSES)),
            Want::text("output", self.output()),
            Want::text("creates", self.creates.as_ref().map(|_| Self::EXISTS)),
        ])
    }

    fn uses(&self, _: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        let directory = self.directory.as_ref().map(|it| TargetRef::Path(it.as_str()));
        self.user
            .as_ref()
            .and_then(Account::name)
            .map(TargetRef::User)
            .into_iter()
            .chain(directory)
            .for_each(used);
    }

    fn make_readable(&self, fields: &mut Map<String, Json>) {
        for (name, value) in &self.environment {
            fields["environment"][name] = value.rendered().1;
        }
        fields.extend(self.stdin.as_ref().map(|it| ("stdin".into(), it.rendered().1)));
    }

    fn program_field(&self) -> Option<&'static str> {
        Some("apply")
    }
}
