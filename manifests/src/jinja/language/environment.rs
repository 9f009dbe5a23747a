//! Sets up MiniJinja for each dialect.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use minijinja_contrib::pycompat;

use super::errors::EMPTY;
use super::python::{self, Arguments, invalid};
use super::{filters, functions, operations, predicates};
use crate::fleet::Dialect;

/// The limit on one render's work. A unit is one step or 64 bytes, the same on every machine.
const FUEL: u64 = 2_000_000;
/// Macros and includes may call each other to this depth.
const MAX_RECURSION: usize = 100;

pub(super) fn of(dialect: Dialect) -> &'static Environment<'static> {
    static DATUM: LazyLock<Environment<'static>> = LazyLock::new(datums);
    static ANSIBLE: LazyLock<Environment<'static>> = LazyLock::new(ansibles);
    match dialect {
        Dialect::Datum => &DATUM,
        Dialect::Ansible => &ANSIBLE,
    }
}

fn with_limits(mut environment: Environment<'static>) -> Environment<'static> {
    // The translation has already applied the template's own rules for whitespace.
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    environment.set_syntax(syntax.unwrap_or_default());
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_debug(true);
    environment
}

/// MiniJinja's own filters are left out here, because many differ from Jinja's in some detail.
fn ansibles() -> Environment<'static> {
    let mut environment = with_limits(Environment::empty());
    environment.set_formatter(|out, _, value| match value.as_str() {
        Some(text) => Ok(out.write_str(text)?),
        None if value.is_none() => Ok(()),
        None => Ok(out.write_str(&python::str(&python::unrolled(value)?)?)?),
    });
    operations::add_ansibles(&mut environment);
    filters::add_ansibles(&mut environment);
    predicates::add_to(&mut environment, "");
    functions::add_to(&mut environment);
    environment
}

/// Whatever MiniJinja has keeps its result here. Ansible's filters, tests and methods fill the gaps.
fn datums() -> Environment<'static> {
    let mut environment = with_limits(Environment::new());
    environment.set_formatter(|out, state, value| {
        match !value.is_undefined() && python::defined(value)?.is_none() {
            true => Err(invalid(EMPTY)),
            false => minijinja::escape_formatter(out, state, value),
        }
    });
    environment.set_unknown_method_callback(|state, this, name, arguments| {
        match pycompat::unknown_method_callback(state, this, name, arguments) {
            Err(error)
                if error.kind() == ErrorKind::UnknownMethod
                    && python::method_names(this).any(|known| known == name) =>
            {
                python::call_method(this, name, Arguments::from_values(arguments)?)
            }
            result => result,
        }
    });
    operations::add_datums(&mut environment);
    filters::add_datums(&mut environment);
    predicates::add_to(&mut environment, predicates::OF_MINIJINJA);
    environment
}
