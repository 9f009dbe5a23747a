use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Presence, Spec, declared};
use crate::values::{Id, Target, Want};

/// A local group. Its members are declared on each User.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Group {
    /// `present` (the default) or `absent`.
    #[serde(default)]
    state: Presence,
    /// The gid for a new group. If an existing group has another gid, datum reports drift but never
    /// changes the gid.
    gid: Option<Id>,
    /// Give a new group a gid from the range for system accounts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub system: bool,
}

impl Group {
    pub fn gid(&self) -> Option<u32> {
        self.gid.map(|id| id.0)
    }
}

impl Spec for Group {
    const CAN_BE_LISTED: bool = true;

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        super::user::refuse_numeric_name(resolver);
    }

    fn target(&self, name: &str) -> Target {
        Target::Group(name.into())
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        declared([Want::fixed("gid", self.gid())])
    }

    fn computed(&self) -> Vec<&'static str> {
        Vec::from_iter(self.gid.is_none().then_some("gid"))
    }
}
