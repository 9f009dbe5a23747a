use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Claim, Claims, Extent, Presence, Spec, declared};
use crate::values::{
    AbsolutePath, Account, AuthorizedKeys, Days, Expiry, Id, Invalid, Rule, SecretName, Target,
    TargetRef, Value, Want, check_name,
};

/// A local user account.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct User {
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The uid for a new user. If an existing user has another uid, datum reports drift but never
    /// changes the uid.
    uid: Option<Id>,
    /// The user's primary group. By default, a new user gets the group with the user's name, which
    /// is created if it is missing.
    pub primary_group: Option<Account>,
    /// The complete list of the user's supplementary groups. datum removes the user from all other
    /// supplementary groups.
    pub groups: Option<BTreeSet<Account>>,
    /// Supplementary groups that the user must be in; other memberships stay. You can't use both
    /// `memberOf` and `groups`.
    pub member_of: Option<BTreeSet<Account>>,
    /// The home directory as recorded in `/etc/passwd`. datum never moves the directory, and
    /// creates it only with `createHome`.
    pub home: Option<AbsolutePath>,
    /// The login shell.
    pub shell: Option<AbsolutePath>,
    /// The full name, or any text without a colon.
    pub comment: Option<String>,
    /// The name of a secret that contains the password hash.
    password_ref: Option<SecretName>,
    /// Give a new user a uid from the range for system accounts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub system: bool,
    /// Lock the account by expiring it, which also stops logins with an SSH key. The password stays
    /// unchanged.
    pub locked: Option<bool>,
    /// Create the home directory from `/etc/skel` if it is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create_home: bool,
    /// The complete list of lines in `~/.ssh/authorized_keys`.
    pub authorized_keys: Option<AuthorizedKeys>,
    /// The first day on which the account can't be used, such as `2030-01-31`, or `never`.
    pub expires: Option<Expiry>,
    /// The number of days for which a password is valid, or `never` for no limit.
    pub password_max_days: Option<Days>,
    /// The minimum number of days between two password changes.
    pub password_min_days: Option<Days>,
    /// With `state: absent`, back up the home directory and then remove it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remove_home: bool,
    /// With `state: absent`, end the user's sessions and processes before removing the user.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub end_processes: bool,
}

impl User {
    pub fn uid(&self) -> Option<u32> {
        self.uid.map(|id| id.0)
    }

    /// Returns the secret that holds the password's hash. An absent user needs no secret.
    pub fn password(&self) -> Option<&SecretName> {
        self.password_ref.as_ref().filter(|_| self.state == Presence::Present)
    }

    /// Returns every group that the user is declared to be in.
    pub fn all_groups(&self) -> impl Iterator<Item = &Account> {
        self.primary_group.iter().chain(self.groups.iter().chain(&self.member_of).flatten())
    }
}

/// Refuses a name that is all digits, because tools such as `chown` would read it as an id.
pub(super) fn refuse_numeric_name(resolver: &mut Resolver<'_>) {
    let name = resolver.name();
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        let help = "give the account a name, and put the number in `uid` or `gid`";
        resolver.reject("name", Invalid::new(name, "is a number, not a name", help));
    }
}

impl Spec for User {
    const CAN_BE_LISTED: bool = true;
    const KEY_FIELDS: &'static [&'static str] = &["removeHome", "endProcesses"];

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name.strip_suffix('$').unwrap_or(name), "")
    }

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        refuse_numeric_name(resolver);
        if self.state == Presence::Absent {
            return;
        }
        resolver.at_most_one(&["groups", "memberOf"]);
        // Both fields set the account's expiry. A lock wins, and otherwise the date does.
        match self.locked {
            Some(true) => self.expires = None,
            _ if self.expires.is_some() => self.locked = None,
            _ => {}
        }
        for (field, text) in [
            ("home", self.home.as_ref().map(AbsolutePath::as_str)),
            ("shell", self.shell.as_ref().map(AbsolutePath::as_str)),
            ("comment", self.comment.as_deref()),
        ] {
            if text.is_some_and(|text| text.contains(|c: char| c == ':' || c.is_control())) {
                let message = format!("`{field}` can't contain a colon or a control character");
                resolver.refuse(
                    field,
                    message,
                    "remove that character, because /etc/passwd can't store it",
                );
            }
        }
    }

    fn target(&self, name: &str) -> Target {
        Target::User(name.into())
    }

    /// Only a declared home is known here.
    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        let home = self.home.as_ref().filter(|_| self.authorized_keys.is_some());
        let keys = home.map(|home| format!("{home}/.ssh/authorized_keys"));
        Claim::target(target).and(keys.map(|path| Claim::path(path, Extent::Exact)))
    }

    fn secret_names(&self) -> Vec<&SecretName> {
        Vec::from_iter(self.password())
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        let set = |field, groups: &Option<BTreeSet<Account>>, rule| {
            let value = Value::Set(groups.as_ref()?.iter().map(Account::to_string).collect());
            Some(Want { field, value, rule })
        };
        declared([
            Want::fixed("uid", self.uid()),
            Want::text("primaryGroup", self.primary_group.as_ref()),
            set("groups", &self.groups, Rule::Equal),
            set("memberOf", &self.member_of, Rule::AtLeast),
            Want::text("home", self.home.as_ref()),
            Want::text("shell", self.shell.as_ref()),
            Want::text("comment", self.comment.as_ref()),
            self.password_ref
                .as_ref()
                .map(|_| Want::new("passwordRef", Value::Sensitive { as_declared: true })),
            Want::flag("locked", self.locked),
            Want::text("expires", self.expires),
            Want::text("passwordMaxDays", self.password_max_days),
            Want::text("passwordMinDays", self.password_min_days),
            Want::flag("createHome", self.create_home.then_some(true)),
            self.authorized_keys.as_ref().map(|keys| {
                Want::new("authorizedKeys", Value::Set(AuthorizedKeys::describe(&keys.text())))
            }),
        ])
    }

    fn computed(&self) -> Vec<&'static str> {
        Vec::from_iter(self.uid.is_none().then_some("uid"))
    }

    fn uses(&self, target: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        let own = self.primary_group.is_none().then(|| target.name());
        let names = self.all_groups().filter_map(Account::name).chain(own);
        names.map(TargetRef::Group).for_each(used);
    }

    fn supplies(&self, target: &Target) -> Option<Target> {
        self.primary_group.is_none().then(|| Target::Group(target.name().into()))
    }
}
