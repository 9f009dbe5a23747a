use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared};
use crate::content::SigningKey;
use crate::diagnostic::nearest;
use crate::values::{Invalid, Target, Value, Want};

/// A source of packages for apt or dnf.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Repository {
    /// The name of the repository on the host. The default is the resource's name.
    id: Option<String>,
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// Required. The address of the repository; on apt, an address that ends in `/`, without a
    /// `suite`, means a flat repository.
    pub url: Option<String>,
    /// A file that contains the repository's OpenPGP public key. datum finds this file in the same
    /// way as a File's `source`.
    #[serde(skip_serializing)]
    signing_key: Option<Box<str>>,
    /// Trust the repository without a signature. Give either `unsigned` or `signingKey`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsigned: bool,
    /// Whether the package manager uses the repository. The default is `true`.
    enabled: Option<bool>,
    /// dnf only. The repository with the lowest number is preferred, and dnf's default is 99.
    pub priority: Option<i64>,
    /// apt only. The suite, such as `bookworm`.
    pub suite: Option<String>,
    /// apt only. A list such as `[main]`, which must have at least one item if you give a `suite`.
    pub components: Option<Vec<String>>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    pub key: Option<SigningKey>,
}

/// The files in which one package manager keeps a repository.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RepositoryFiles {
    pub definition: String,
    /// A definition in the older format. It is accepted until the repository has to change.
    pub legacy: Option<String>,
    pub armoured_key: String,
    /// This is `None` if the package manager can't read a binary key.
    pub binary_key: Option<String>,
}

impl RepositoryFiles {
    /// A key has two possible paths, because apt tells its format from the file's extension.
    pub fn of_apt(id: &str) -> Self {
        Self {
            definition: format!("/etc/apt/sources.list.d/{id}.sources"),
            legacy: Some(format!("/etc/apt/sources.list.d/{id}.list")),
            armoured_key: format!("/etc/apt/keyrings/datum-{id}.asc"),
            binary_key: Some(format!("/etc/apt/keyrings/datum-{id}.gpg")),
        }
    }

    pub fn of_dnf(id: &str) -> Self {
        Self {
            definition: format!("/etc/yum.repos.d/{id}.repo"),
            legacy: None,
            armoured_key: format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-datum-{id}"),
            binary_key: None,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.keys().chain([&self.definition]).chain(&self.legacy)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.armoured_key].into_iter().chain(&self.binary_key)
    }
}

/// The id becomes a file name, and apt silently ignores a file with other characters in its name.
fn check_id(id: &str) -> Result<(), Invalid> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.len() <= 200
        && id.chars().all(allowed)
    {
        return Ok(());
    }
    let help = "start with an ASCII letter or digit, and use only those and . _ -";
    Err(Invalid::new(id, "can't be a repository's `id`", help))
}

/// In apt's and dnf's files, a space would start another value and a line break another key.
fn check_word(word: &str) -> Result<(), Invalid> {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_graphic() && !"#\"',\\".contains(c)) {
        return Ok(());
    }
    let help = "write a single value, without spaces, line breaks, quotes, `,`, `#` or `\\`; put \
        several values in a list; in a URL, encode these characters with `%`";
    Err(Invalid::new(word, "can't be written to a repository's definition", help))
}

fn check_url(url: &str) -> Result<(), Invalid> {
    let is_scheme = |it: &str| it.chars().all(|c| c.is_ascii_lowercase() || "+3".contains(c));
    let Some((scheme, rest)) =
        url.split_once(":/").filter(|it| !it.0.is_empty() && is_scheme(it.0))
    else {
        return Err(Invalid::new(url, "is not a URL", "start it with `https://` or `file:///`"));
    };
    if let Some(meant) = nearest(scheme, ["http", "https", "file"]).filter(|it| *it != scheme) {
        return Err(Invalid::new(url, "is not a URL", format!("did you mean `{meant}`?")));
    }
    let authority = rest.strip_prefix('/').and_then(|it| it.split('/').next());
    if authority.and_then(|it| it.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':')) {
        let help = "the login would show in every plan; put it in a File with a secret instead, \
            under /etc/apt/auth.conf.d or /etc/dnf/vars";
        // A dnf variable such as `$password` is allowed, because it doesn't reveal the password.
        if !authority.is_some_and(|it| it.contains(":$")) {
            return Err(Invalid::new("url", "holds a password", help));
        }
    }
    check_word(url)
}

impl Repository {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    fn read_key(&mut self, resolver: &mut Resolver<'_>) {
        let help =
            "set `signingKey` to a file with the repository's public key, or set `unsigned: true`";
        match (self.signing_key.take(), self.unsigned) {
            (None, true) => {}
            (None, false) => resolver.refuse("url", "this repository has no `signingKey`", help),
            (Some(_), true) => {
                resolver.refuse("unsigned", "`signingKey` and `unsigned` can't both be given", help)
            }
            (Some(url), false) if url.contains("://") => {
                let help = "download it, check its fingerprint, and keep it beside the manifests";
                resolver.refuse("signingKey", "`signingKey` is a file, not a URL", help);
            }
            (Some(path), false) => {
                let Some(bytes) = resolver.bytes("signingKey", &path, SigningKey::LARGEST) else {
                    return;
                };
                let help = "write the file with `gpg --armor --export KEY`";
                self.key = SigningKey::new(bytes)
                    .map_err(|fault| {
                        resolver.reject("signingKey", Invalid::new(&path, fault, help))
                    })
                    .ok();
            }
        }
    }
}

impl Spec for Repository {
    const TARGET: &'static str = "`id`, else `name`";
    const TARGET_FIELD: Option<&'static str> = Some("id");
    const CAN_BE_LISTED: bool = true;
    const PROBE: &'static str = r#"{"url": "file:///", "unsigned": true}"#;
    const CONTENT_FIELDS: &'static [&'static str] = &["signingKey", "unsigned"];
    const CONTENT_PATHS: &'static [&'static str] = &["signingKey"];

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        if let Err(invalid) = check_id(self.id.as_deref().unwrap_or(resolver.name())) {
            resolver.reject(if self.id.is_some() { "id" } else { "name" }, invalid);
        }
        if self.state == Presence::Absent {
            return;
        }
        match self.url.as_deref().map(check_url) {
            None => resolver.refuse("url", "`url` is missing", "add the repository's address"),
            Some(Err(invalid)) => resolver.reject("url", invalid),
            Some(Ok(())) => {}
        }
        let suite = self.suite.iter().map(|it| ("suite", it));
        let components = self.components.iter().flatten().map(|it| ("components", it));
        for (field, word) in suite.chain(components) {
            check_word(word).unwrap_or_else(|invalid| resolver.reject(field, invalid));
        }
        if self.priority.is_some_and(|priority| !(1..=i64::from(i32::MAX)).contains(&priority)) {
            resolver.refuse("priority", "dnf has no such priority", "write a number from 1 up");
        }
        self.read_key(resolver);
    }

    fn target(&self, name: &str) -> Target {
        Target::Repository(self.id.as_deref().unwrap_or(name).into())
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        // The loader doesn't know the host's package manager, so the files of both are claimed.
        let all = [RepositoryFiles::of_apt(target.name()), RepositoryFiles::of_dnf(target.name())];
        let paths = all.iter().flat_map(RepositoryFiles::all);
        Claim::target(target).and(paths.map(|path| Claim::path(path.clone(), Extent::Exact)))
    }

    fn make_readable(&self, fields: &mut serde_json::Map<String, serde_json::Value>) {
        if let Some(digest) = fields.remove("key") {
            fields.insert("signingKey".into(), digest);
        }
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        let key =
            |key: &SigningKey| Want::new("signingKey", Value::Content(key.content().digest()));
        let components =
            |all: &Vec<String>| Want::new("components", Value::Set(all.iter().cloned().collect()));
        declared([
            Want::text("url", self.url.as_ref()),
            Want::text("suite", self.suite.as_ref()),
            self.components.as_ref().map(components),
            Want::text("priority", self.priority),
            Want::flag("enabled", Some(self.is_enabled())),
            Want::flag("unsigned", Some(self.unsigned)),
            self.key.as_ref().map(key),
        ])
    }
}
