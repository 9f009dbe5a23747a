//! The resource types. To add one, write a file here and add a line to `resource_types!` below.

mod claim;
mod custom;
mod inode;
mod resolver;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use block::Marker;
pub(crate) use claim::Claims;
pub use claim::{Claim, Extent};
pub use custom::{Custom, CustomField, CustomKind, Extension, ExtensionProgram};
pub(crate) use custom::{ExtensionDocument, Extensions};
pub use kernel_module::ModuleState;
pub use package::Answer;
pub use repository::RepositoryFiles;
pub(crate) use service::OnFailure;
pub use setting::{SettingFormat, SettingKey};

pub(crate) use self::resolver::Resolver;
use crate::content::Content;
use crate::diagnostic::suggest;
use crate::protection::Protection;
use crate::values::{Invalid, SecretName, Target, TargetRef, Value, Want, check_name};

/// Everything that the loader and the engine need to know about a type.
pub(crate) trait Spec: Serialize {
    /// The words with which `datum types` says what identifies the target.
    const TARGET: &'static str = "`name`";
    /// The field that names the target, if the resource's name doesn't always do so.
    const TARGET_FIELD: Option<&'static str> = None;
    /// The other fields that count when the resource is absent. The rest may then have undefined
    /// placeholders.
    const KEY_FIELDS: &'static [&'static str] = &[];
    /// The fields that may hold secrets. The type fills their placeholders itself.
    const SECRET_FIELDS: &'static [&'static str] = &["content"];
    /// Whether `datum import` can find targets that the user hasn't named.
    const CAN_BE_LISTED: bool = false;
    /// Whether services read what this type writes. `validate` then expects a restart on a change.
    const HOLDS_CONFIGURATION: bool = false;
    /// The fewest fields, as JSON, that let a provider observe a target for `datum import`.
    const PROBE: &'static str = "{}";
    /// The fields that name a file beside the manifests.
    const CONTENT_PATHS: &'static [&'static str] = &[];
    /// The fields that give content. A layer that sets one of them replaces all of them.
    const CONTENT_FIELDS: &'static [&'static str] = &[];
    /// The keys that this type has beside `desired`, apart from those that every type has. A type
    /// that lists `restartOn` can be refreshed by triggers. Its provider must then report an
    /// activity, and carry out the refresh that a change asks for.
    const ENVELOPE: &'static [&'static str] = &[];

    /// Checks the name of a resource of this type.
    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, "")
    }

    /// Checks the fields against one another and reads their content.
    fn finish(&mut self, _resolver: &mut Resolver<'_>) {}

    /// Returns the thing on a host that identifies a resource with this name.
    fn target(&self, name: &str) -> Target;

    /// Returns everything on a host that the resource manages. The default is its whole target.
    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target).into()
    }

    /// Returns whether the target should exist, or `None` if it is never created or removed.
    fn presence(&self) -> Option<Presence>;

    /// Returns the declared fields that the engine compares with the host. The engine adds
    /// `state: present` or `state: absent` itself.
    fn wants(&self) -> Vec<Want>;

    /// Returns the fields whose values the host chooses when the target is created.
    fn computed(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Names the targets that probably have to exist first, so that `validate` can point out a
    /// missing dependency.
    fn uses(&self, _target: &Target, _used: &mut dyn FnMut(TargetRef<'_>)) {}

    /// Returns another target that is created along with this one, such as a package's unit.
    fn supplies(&self, target: &Target) -> Option<Target> {
        target.defined_unit()
    }

    /// If the document has `names`, returns the fields of each resource that it stands for.
    fn for_each_name(&self) -> Option<Desired> {
        None
    }

    /// Returns the declared content, which a plan can show as a diff.
    fn content(&self) -> Option<&Content> {
        None
    }

    fn has_sensitive_content(&self) -> bool {
        self.content().is_some_and(|it| it.secret_parts().is_some())
    }

    /// Returns the secrets that the resource uses, so that they can be encrypted to its hosts.
    fn secret_names(&self) -> Vec<&SecretName> {
        self.content().into_iter().flat_map(Content::secret_names).collect()
    }

    /// Returns whether the target should be running, or `None` if that isn't declared.
    fn runs(&self) -> Option<bool> {
        None
    }

    /// Whether the changes that trigger this resource are rolled back if it fails on them.
    fn rolls_back(&self) -> bool {
        false
    }

    /// Replaces the digests among the serialized fields with what `datum render` should show.
    fn make_readable(&self, _fields: &mut serde_json::Map<String, serde_json::Value>) {}

    /// Returns a field with which the manifest chooses a program to run, if there is one.
    fn program_field(&self) -> Option<&'static str> {
        None
    }

    /// Whether a claim on a tree leaves the entries alone that the resource doesn't bring. The
    /// provider then protects the agent path by path.
    fn spares_other_entries(&self) -> bool {
        false
    }

    /// Says how the values of the fields would harm the agent. The claims are checked separately.
    fn harm(&self, _target: &Target, _protection: &Protection) -> Option<String> {
        None
    }
}

// This is the `state` field of most types. A doc comment here would appear in the schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Presence {
    #[default]
    Present,
    Absent,
}

/// Declares each type's module, exports the type, and gives it a variant of `Kind` and `Desired`.
macro_rules! resource_types {
    ($($module:ident::$type:ident,)*) => {
        $(mod $module; pub use $module::$type;)*

        /// A resource's type. Among resources that are ready together, earlier types go first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $($type,)*
            /// A type that was declared at run time.
            Custom(CustomKind),
        }

        /// The fields of a resource.
        #[derive(Clone, Debug, Serialize)]
        #[non_exhaustive]
        pub enum Desired {
            $($type($type),)*
            Custom(Custom),
        }

        impl Kind {
            /// The built-in types.
            pub const ALL: &'static [Self] = &[$(Self::$type),*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$type => stringify!($type),)*
                    Self::Custom(kind) => kind.name(),
                }
            }

            /// Says in words what identifies the target.
            pub fn target(self) -> &'static str {
                match self {
                    $(Self::$type => $type::TARGET,)*
                    Self::Custom(_) => "`name`, or the Extension's `identity`",
                }
            }

            /// Returns the field that names the target, if the type has such a field.
            pub fn target_field(self) -> Option<&'static str> {
                match self {
                    $(Self::$type => $type::TARGET_FIELD,)*
                    Self::Custom(_) => Custom::TARGET_FIELD,
                }
            }

            /// Whether the type's targets can be found without their names, on any host.
            pub fn can_be_listed(self) -> bool {
                match self {
                    $(Self::$type => $type::CAN_BE_LISTED,)*
                    Self::Custom(_) => Custom::CAN_BE_LISTED,
                }
            }

            pub(crate) fn holds_configuration(self) -> bool {
                match self {
                    $(Self::$type => $type::HOLDS_CONFIGURATION,)*
                    Self::Custom(_) => Custom::HOLDS_CONFIGURATION,
                }
            }

            pub(crate) fn schema(self) -> serde_json::Value {
                match self {
                    $(Self::$type => crate::values::schema_of::<$type>(),)*
                    Self::Custom(kind) => kind.schema(),
                }
            }

            /// Returns the names of the fields under `desired`.
            pub fn field_names(self) -> &'static [&'static str] {
                match self {
                    $(Self::$type => crate::yaml::field_names::<$type>(),)*
                    Self::Custom(kind) => kind.field_names(),
                }
            }

            pub(crate) fn probe(self) -> &'static str {
                match self {
                    $(Self::$type => $type::PROBE,)*
                    Self::Custom(_) => Custom::PROBE,
                }
            }

            pub(crate) fn read_json(self, fields: serde_json::Value) -> serde_json::Result<Desired> {
                match self {
                    $(Self::$type => serde_json::from_value(fields).map(Desired::$type),)*
                    Self::Custom(kind) => {
                        Custom::read(kind, serde_json::from_value(fields)?).map(Desired::Custom)
                    }
                }
            }

            pub(crate) fn check_name(self, name: &str) -> Result<(), Invalid> {
                match self {
                    $(Self::$type => $type::check_name(name),)*
                    Self::Custom(_) => Custom::check_name(name),
                }
            }

            pub(crate) fn key_fields(self) -> &'static [&'static str] {
                match self {
                    $(Self::$type => $type::KEY_FIELDS,)*
                    // Only the extension knows which fields identify what is to be removed.
                    Self::Custom(kind) => kind.field_names(),
                }
            }

            pub(crate) fn secret_fields(self) -> &'static [&'static str] {
                match self {
                    $(Self::$type => $type::SECRET_FIELDS,)*
                    Self::Custom(kind) => kind.secret_fields(),
                }
            }

            pub(crate) fn content_paths(self) -> &'static [&'static str] {
                match self {
                    $(Self::$type => $type::CONTENT_PATHS,)*
                    Self::Custom(_) => Custom::CONTENT_PATHS,
                }
            }

            pub(crate) fn content_fields(self) -> &'static [&'static str] {
                match self {
                    $(Self::$type => $type::CONTENT_FIELDS,)*
                    Self::Custom(_) => Custom::CONTENT_FIELDS,
                }
            }

            pub(crate) fn envelope(self) -> &'static [&'static str] {
                match self {
                    $(Self::$type => $type::ENVELOPE,)*
                    Self::Custom(_) => Custom::ENVELOPE,
                }
            }

            pub(crate) fn read(self, resolver: &mut Resolver<'_>) -> Option<Desired> {
                match self {
                    $(Self::$type => resolver.read().map(Desired::$type),)*
                    Self::Custom(kind) => Custom::resolve(kind, resolver).map(Desired::Custom),
                }
            }
        }

        /// Evaluates `$body` with `$spec` bound to the fields, whatever their type.
        macro_rules! for_any {
            ($desired:expr, $spec:ident => $body:expr) => {
                match $desired {
                    $(Desired::$type($spec) => $body,)*
                    Desired::Custom($spec) => $body,
                }
            };
        }
    };
}

// The order of this list is the order of the types in a pass.
resource_types! {
    repository::Repository,
    package::Package,
    group::Group,
    user::User,
    kernel_module::KernelModule,
    mount::Mount,
    directory::Directory,
    archive::Archive,
    file::File,
    block::Block,
    setting::Setting,
    symlink::Symlink,
    sysctl::Sysctl,
    timezone::Timezone,
    hostname::Hostname,
    locale::Locale,
    service::Service,
    command::Command,
}

impl Kind {
    /// Whether changes to other resources can restart a resource of this type.
    pub(crate) fn can_be_refreshed(self) -> bool {
        self.envelope().contains(&"restartOn") || self.is_run_by_triggers()
    }

    /// Whether a trigger runs a resource of this type. Such a run is owed and paid as a restart is.
    pub fn is_run_by_triggers(self) -> bool {
        self.envelope().contains(&"runOn")
    }

    /// Returns the field that names a directory beside the manifests, if the type has one.
    pub(crate) fn tree_field(self) -> Option<&'static str> {
        (self == Self::Directory).then_some("source")
    }

    /// Returns the type whose batches this type joins. Parts of one file have to be changed together.
    pub(crate) fn batch(self) -> Self {
        if self == Self::Setting { Self::Block } else { self }
    }

    /// Returns the built-in type of this name. An error may suggest one of the `others` too.
    fn built_in(name: &str, others: impl Iterator<Item = Self>) -> Result<Self, Invalid> {
        if let Some(kind) = Self::ALL.iter().find(|kind| kind.name() == name) {
            return Ok(*kind);
        }
        let resources = Self::ALL.iter().copied().chain(others).map(Self::name);
        let names = Vec::from_iter(resources.chain(crate::fleet::TYPES).chain([Extension::TYPE]));
        Err(Invalid::new(name, "is not a type", suggest(name, &names)))
    }
}

impl FromStr for Kind {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::built_in(text, std::iter::empty())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Desired {
    /// Whether the target is declared not to exist.
    pub fn is_absent(&self) -> bool {
        self.presence() == Some(Presence::Absent)
    }

    /// Returns the declared fields, for comparison with the observed fields.
    pub fn wants(&self) -> Vec<Want> {
        let state = |word| Want::new("state", Value::text(word));
        match self.presence() {
            Some(Presence::Absent) => vec![state("absent")],
            Some(Presence::Present) => {
                [state("present")].into_iter().chain(for_any!(self, spec => spec.wants())).collect()
            }
            None => for_any!(self, spec => spec.wants()),
        }
    }

    /// Returns the fields whose values the host chooses when the target is created.
    pub fn computed(&self) -> Vec<&'static str> {
        for_any!(self, spec => spec.computed())
    }

    pub fn content(&self) -> Option<&Content> {
        for_any!(self, spec => spec.content())
    }

    pub(crate) fn has_sensitive_content(&self) -> bool {
        for_any!(self, spec => spec.has_sensitive_content())
    }

    pub(crate) fn secret_names(&self) -> Vec<&SecretName> {
        if self.is_absent() { Vec::new() } else { for_any!(self, spec => spec.secret_names()) }
    }

    /// Returns whether the target should be running, or `None` if that isn't declared.
    pub fn runs(&self) -> Option<bool> {
        for_any!(self, spec => spec.runs())
    }

    /// Whether the changes that trigger this resource are rolled back if it fails on them.
    pub fn rolls_back(&self) -> bool {
        for_any!(self, spec => spec.rolls_back())
    }

    /// Returns the fields as JSON. Unset fields are left out, so that a new field changes no digest.
    pub(crate) fn fields(&self) -> serde_json::Map<String, serde_json::Value> {
        let serde_json::Value::Object(mut fields) = for_any!(self, spec => serde_json::json!(spec))
        else {
            return serde_json::Map::new();
        };
        fields.retain(|_, value| !value.is_null());
        fields
    }

    fn presence(&self) -> Option<Presence> {
        for_any!(self, spec => spec.presence())
    }

    pub(crate) fn target(&self, name: &str) -> Target {
        for_any!(self, spec => spec.target(name))
    }

    pub(crate) fn uses(&self, target: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        for_any!(self, spec => spec.uses(target, used));
    }

    pub(crate) fn supplies(&self, target: &Target) -> Option<Target> {
        for_any!(self, spec => spec.supplies(target))
    }

    pub(crate) fn make_readable(&self, fields: &mut serde_json::Map<String, serde_json::Value>) {
        for_any!(self, spec => spec.make_readable(fields));
    }

    pub(crate) fn program_field(&self) -> Option<&'static str> {
        for_any!(self, spec => spec.program_field())
    }

    pub(crate) fn for_each_name(&self) -> Option<Self> {
        for_any!(self, spec => spec.for_each_name())
    }

    pub(crate) fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        for_any!(self, spec => spec.claims(target))
    }

    /// Says how the resource would harm the agent, by its claims or by the values of its fields.
    pub(crate) fn harm(&self, target: &Target, protection: &Protection) -> Option<String> {
        let harm_of = |claim| match claim {
            Claim::Path(path, Extent::Exact | Extent::Metadata) => {
                protection.harm_at(Path::new(&*path), true)
            }
            Claim::Path(path, Extent::Directory | Extent::Part) => {
                protection.harm_at(Path::new(&*path), false)
            }
            Claim::Path(path, Extent::Entries) => protection.harm_of_purging(Path::new(&*path)),
            Claim::Path(path, Extent::Tree) if for_any!(self, spec => spec.spares_other_entries()) => {
                protection.harm_at(Path::new(&*path), false)
            }
            Claim::Path(path, Extent::Tree) => protection.harm_of_replacing_tree(Path::new(&*path)),
            Claim::Named(_) => None,
        };
        (self.claims(target).into_iter().find_map(harm_of))
            .or_else(|| for_any!(self, spec => spec.harm(target, protection)))
    }
}

/// Collects the optional fields that were declared.
fn declared(wants: impl IntoIterator<Item = Option<Want>>) -> Vec<Want> {
    wants.into_iter().flatten().collect()
}
