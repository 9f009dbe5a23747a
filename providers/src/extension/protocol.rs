//! Protocol 1: the JSON that an extension's program is given, and the JSON that it answers with.

use std::collections::HashMap;
use std::fmt;

use datum_manifests::{Kind, Resource};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::declared;
use super::redaction::Redaction;
use crate::command::{Output, last_lines};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{Change, Observation, Operation};
use crate::secret::Secret;

const VERSION: u32 = 1;
/// An observed value is shown and stored, so it may not be larger than this as JSON.
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Observe,
    Apply,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Observe => "observe",
            Self::Apply => "apply",
        })
    }
}

/// What one run of a program is asked.
pub(super) struct Request<'a> {
    kind: Kind,
    verb: Verb,
    /// Each resource's name, or the reason why it is left out of the request.
    names: Vec<Result<&'a str, Failure>>,
    items: Vec<Json>,
    redaction: Redaction,
}

#[derive(Deserialize)]
struct Answers {
    resources: Vec<Answer>,
}

/// What a program says about one resource.
#[derive(Deserialize)]
pub(super) struct Answer {
    name: String,
    error: Option<String>,
    exists: Option<bool>,
    fields: Option<Map<String, Json>>,
}

impl<'a> Request<'a> {
    pub(super) fn new(
        kind: Kind,
        verb: Verb,
        resources: &[(&'a Resource, Option<&Change<'_>>)],
        options: &Options,
    ) -> Self {
        let (mut names, mut items, mut redaction) = (Vec::new(), Vec::new(), Redaction::default());
        for (resource, change) in resources {
            let item = item(resource, *change, options, &mut redaction);
            names.push(item.map(|item| items.push(item)).map(|()| resource.reference.name()));
        }
        Self { kind, verb, names, items, redaction }
    }

    /// Gives the request to `run`, and returns the answer for each resource in order.
    pub(super) fn answered_by(
        self,
        run: impl FnOnce(&[u8]) -> Result<Output, Failure>,
    ) -> Vec<Result<Answer, Failure>> {
        let Self { kind, verb, .. } = self;
        let mut answers = if self.items.is_empty() {
            Ok(HashMap::new())
        } else {
            let input =
                json!({"protocol": VERSION, "type": kind.to_string(), "resources": self.items});
            run(format!("{input}\n").as_bytes())
                .and_then(|output| self.read(&output))
                .map_err(|failure| self.redaction.applied_to(failure))
        };
        let answer = |name: &Result<&str, Failure>| {
            let name = name.clone()?;
            let found = answers.as_mut().map_err(|failure| failure.clone())?.remove(name);
            let answer =
                found.ok_or_else(|| Failure::new(format!("{kind}[{name}] was asked for twice")))?;
            let Some(error) = &answer.error else { return Ok(answer) };
            let failure = Failure::new(format!("the extension {kind} can't {verb} it"));
            Err(self.redaction.applied_to(failure.quote(&last_lines(error))))
        };
        self.names.iter().map(answer).collect()
    }

    /// Returns the answers by name. A program that breaks the protocol is not believed at all.
    fn read(&self, output: &Output) -> Result<HashMap<String, Answer>, Failure> {
        let broken = |fault: &str, detail: &str| {
            Failure::new(format!("`{} {}` {fault}", self.kind, self.verb))
                .quote(&last_lines(detail))
                .quote(&last_lines(&output.stderr))
        };
        if !output.status.success() {
            return Err(broken(&format!("failed ({})", output.status), ""));
        }
        let Answers { resources } = serde_json::from_str(&output.stdout).map_err(|error| {
            broken("did not print a valid answer", &error.to_string()).help(
                r#"an extension prints one JSON object, {"resources": [...]}, and all else to stderr"#,
            )
        })?;
        let mut answers: HashMap<_, _> =
            self.names.iter().flatten().map(|name| (name.to_string(), None)).collect();
        let help = "an extension must answer once for each `name` in the request";
        for answer in resources {
            let fault = match answers.get_mut(&answer.name) {
                Some(empty @ None) => {
                    *empty = Some(answer);
                    continue;
                }
                Some(_) => "answered twice for one name",
                None => "answered for a name that it was not given",
            };
            return Err(broken(fault, &format!("{:?}", answer.name)).help(help));
        }
        if let Some(name) = self.names.iter().flatten().find(|it| answers[**it].is_none()) {
            return Err(broken(&format!("gave no answer for {}[{name}]", self.kind), "").help(help));
        }
        Ok(answers.into_iter().filter_map(|(name, answer)| Some((name, answer?))).collect())
    }
}

fn item(
    resource: &Resource,
    change: Option<&Change<'_>>,
    options: &Options,
    redaction: &mut Redaction,
) -> Result<Json, Failure> {
    let (custom, _) = declared(resource)?;
    let mut desired = Json::Object(custom.fields().clone());
    desired["state"] = if resource.desired.is_absent() { "absent" } else { "present" }.into();
    for (name, content) in custom.secrets() {
        let secret = Secret::of_any(&options.secret_store(), content)?;
        let text = str::from_utf8(secret.bytes()).map_err(|_| {
            Failure::new(format!("the secret in `{name}` is not text, which JSON needs"))
        })?;
        redaction.add(text);
        desired[name] = text.into();
    }
    let mut item = json!({"name": resource.reference.name(), "desired": desired});
    if let Some(change) = change {
        item["changed"] = change.fields.iter().copied().filter(|it| *it != "state").collect();
        item["action"] = json!(match change.operation {
            Operation::Create => "create",
            Operation::Update => "update",
            Operation::Remove => "remove",
        });
    }
    Ok(item)
}

impl Answer {
    pub(super) fn observation_of(self, resource: &Resource) -> Result<Observation, Failure> {
        let ((custom, _), kind) = (declared(resource)?, resource.reference.kind());
        let broken = |fault: String| Failure::new(format!("the extension {kind} {fault}"));
        let help = "each answer to `observe` must have `exists`, set to true or false";
        if !self.exists.ok_or_else(|| broken("did not say whether it exists".into()).help(help))? {
            return Ok(Observation::absent());
        }
        let (mut observation, fields) = (Observation::present(), self.fields.unwrap_or_default());
        for field in resource.desired.wants().iter().map(|it| it.field).filter(|it| *it != "state")
        {
            match fields.get(field) {
                None => observation.unknown.push((field, "the extension did not report it".into())),
                // The field has no value on the host, so it differs from any declared value.
                Some(Json::Null) => {}
                Some(held) if held.to_string().len() > MAX_VALUE_BYTES => {
                    return Err(broken(format!("reported more than 1 MiB for `{field}`")));
                }
                Some(held) => {
                    let value = custom.observed(field, held).map_err(|right| {
                        broken(format!("reported the wrong kind of value for `{field}`"))
                            .help(format!("it must be {right}"))
                    })?;
                    observation.fields.push((field, value));
                }
            }
        }
        Ok(observation)
    }
}
