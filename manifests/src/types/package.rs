use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Desired, Presence, Spec, declared};
use crate::content::Content;
use crate::diagnostic::quoted;
use crate::protection::Protection;
use crate::values::{Invalid, SENSITIVE, SecretName, Target, Value, Want, check_name};
use crate::yaml::Data;

/// A package of the host's package manager.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Package {
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The exact version to upgrade or downgrade to, including the epoch and, on dnf, the release.
    /// There is no `latest`, and by default any version is accepted.
    pub version: Option<String>,
    /// The name of the package. The default is the resource's name.
    package: Option<String>,
    /// Whether the package is held at its version. On dnf 4, a hold needs the versionlock plugin.
    pub hold: Option<bool>,
    /// Whether to install recommended packages together with this package. The default is the
    /// host's own setting.
    pub recommends: Option<bool>,
    /// A list of package names, each of which becomes a separate Package. A reference to this
    /// document refers to all of these Packages.
    names: Option<Vec<String>>,
    /// The lowest acceptable version, in the same format as `version`. datum upgrades an older
    /// version.
    pub minimum: Option<String>,
    /// apt only. With `state: absent`, also remove the package's configuration files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    /// apt only. Answers to the package's debconf questions, each written as
    /// `QUESTION: {type: TYPE, value: VALUE}`.
    #[serde(rename = "debconf", skip_serializing)]
    written_answers: Option<BTreeMap<String, WrittenAnswer>>,
    #[schemars(skip)]
    #[serde(skip_deserializing, skip_serializing_if = "BTreeMap::is_empty")]
    pub debconf: BTreeMap<String, Answer>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenAnswer {
    /// `string`, `boolean`, `select`, `multiselect`, `note` or `password`.
    #[serde(rename = "type")]
    kind: String,
    /// The answer. It may contain a secret only if `type` is `password`.
    value: String,
}

/// The answer to one of debconf's questions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    #[serde(rename = "type")]
    pub kind: String,
    pub value: Content,
}

impl Answer {
    /// Returns the value. A password is never compared or shown, so it has none.
    pub fn text(&self) -> Option<String> {
        let mut bytes = Vec::new();
        self.value.write_to(&mut bytes).ok().filter(|()| self.kind != "password")?;
        String::from_utf8(bytes).ok()
    }
}

impl Package {
    pub(crate) fn pinned(version: &str) -> Self {
        let version = Some(version.into());
        Self {
            state: Presence::Present,
            version,
            package: None,
            hold: None,
            recommends: None,
            names: None,
            minimum: None,
            purge: false,
            written_answers: None,
            debconf: BTreeMap::new(),
        }
    }

    fn read_answers(&mut self, resolver: &mut Resolver<'_>) {
        for (question, WrittenAnswer { kind, value }) in
            self.written_answers.take().unwrap_or_default()
        {
            let node =
                resolver.desired.get("debconf").and_then(|it| it.get(&question)?.get("value"));
            let value = match (&*kind, Data::Bare(value.as_str().into()).as_flag()) {
                ("boolean", Some(flag)) => Content::bytes(flag.to_string().into()),
                _ => resolver.text_at(node, value.trim()),
            };
            let answer = Answer { kind, value };
            let kinds = ["string", "boolean", "select", "multiselect", "note", "text", "password"];
            let fault = match answer.text() {
                _ if question.is_empty()
                    || question.contains(|c: char| c.is_whitespace() || c.is_control()) =>
                {
                    "is not the name of a question"
                }
                _ if !kinds.contains(&&*answer.kind) => "has an unknown `type`",
                None if answer.kind != "password" => "holds a secret, and isn't a password",
                Some(text) if text.contains(char::is_control) || text.ends_with('\\') => {
                    "has a value of several lines"
                }
                _ => {
                    self.debconf.insert(question, answer);
                    continue;
                }
            };
            let help = "write it as in `tzdata/Areas: {type: select, value: Europe}`";
            resolver.reject("debconf", Invalid::new(&question, fault, help));
        }
    }
}

impl Spec for Package {
    const TARGET: &'static str = "`package`, else `name`";
    const TARGET_FIELD: Option<&'static str> = Some("package");
    const KEY_FIELDS: &'static [&'static str] = &["names", "purge"];
    const SECRET_FIELDS: &'static [&'static str] = &["debconf"];
    const CAN_BE_LISTED: bool = true;

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, ":")
    }

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        if let Some(Err(invalid)) = self.package.as_deref().map(Self::check_name) {
            resolver.reject("package", invalid);
        }
        for invalid in self.names.iter().flatten().filter_map(|name| Self::check_name(name).err()) {
            resolver.reject("names", invalid);
        }
        resolver.at_most_one(&["names", "package"]);
        if self.state == Presence::Absent {
            // `hold` is kept, because declaring it allows datum to lift a hold before removal.
            (self.version, self.recommends) = (None, None);
            (self.minimum, self.written_answers) = (None, None);
        } else {
            resolver.at_most_one(&["version", "minimum"]);
            resolver.at_most_one(&["names", "debconf"]);
        }
        self.read_answers(resolver);
        let allowed = |c: char| c.is_ascii_alphanumeric() || ".+~:_^-".contains(c);
        let is_a_version =
            |it: &&str| it.starts_with(|c: char| c.is_ascii_digit()) && it.chars().all(allowed);
        if let Some(minimum) = self.minimum.as_deref().filter(|it| !is_a_version(it)) {
            let help = "write it as the package manager does, such as `1.22.1-9`";
            resolver.reject("minimum", Invalid::new(minimum, "is not a version", help));
        }
        match self.version.as_deref() {
            Some("latest") => resolver.refuse(
                "version",
                "there is no `latest`, because its meaning would change over time",
                "give an exact version, or leave `version` out to accept any",
            ),
            Some(version) if version.is_empty() || !version.chars().all(allowed) => resolver
                .refuse(
                    "version",
                    format!("{} is not an exact version", quoted(version)),
                    "write it as the package manager does, such as `1.22.1-9`; for a lower bound, use `minimum`",
                ),
            _ => {}
        }
    }

    fn target(&self, name: &str) -> Target {
        Target::Package(self.package.as_deref().unwrap_or(name).into())
    }

    fn secret_names(&self) -> Vec<&SecretName> {
        self.debconf.values().flat_map(|answer| answer.value.secret_names()).collect()
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        let answers =
            self.debconf.iter().filter_map(|(name, it)| Some(format!("{name}={}", it.text()?)));
        let answers = Some(BTreeSet::from_iter(answers)).filter(|all| !all.is_empty());
        declared([
            Want::text("version", self.version.as_ref()),
            Want::text("minimum", self.minimum.as_ref()),
            Want::flag("hold", self.hold),
            answers.map(|all| Want::new("debconf", Value::Set(all))),
        ])
    }

    fn make_readable(&self, fields: &mut serde_json::Map<String, serde_json::Value>) {
        for (question, answer) in &self.debconf {
            fields["debconf"][question]["value"] = answer.text().unwrap_or(SENSITIVE.into()).into();
        }
    }

    fn for_each_name(&self) -> Option<Desired> {
        self.names.as_ref().map(|_| Desired::Package(Self { names: None, ..self.clone() }))
    }

    fn computed(&self) -> Vec<&'static str> {
        Vec::from_iter(self.version.is_none().then_some("version"))
    }

    fn supplies(&self, target: &Target) -> Option<Target> {
        Some(Target::Unit(format!("{target}.service")))
    }

    fn harm(&self, target: &Target, protection: &Protection) -> Option<String> {
        match self.state {
            Presence::Absent => protection.harm_of_removing(target.name()),
            _ if self.version.is_some() || self.hold == Some(true) => {
                protection.harm_of_pinning(target.name())
            }
            _ => None,
        }
    }
}
