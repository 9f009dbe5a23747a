//! The functions that a template can call in Ansible's dialect.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use minijinja::value::{Object, ObjectRepr, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

use super::python::{self, Arguments, Dict, View, integer, invalid, optional};

/// These functions would make a result depend on the machine or the moment.
const REFUSED: [(&str, &str); 5] = [
    ("lookup", "use a variable, `secrets.NAME`, `facts.local` or `include`"),
    ("query", "use a variable, `secrets.NAME`, `facts.local` or `include`"),
    ("q", "use a variable, `secrets.NAME`, `facts.local` or `include`"),
    ("now", "the file would change at every pass"),
    ("lipsum", "the file would change at every pass"),
];

pub(super) fn add_to(environment: &mut Environment<'_>) {
    type Function = fn(Arguments) -> Result<Value, Error>;
    let all: [(&str, Function); 5] = [
        ("range", range),
        ("dict", |arguments| python::entries(arguments).map(Dict::of)),
        ("joiner", joiner),
        ("cycler", |it| Ok(Value::from_object(Cycler { items: it.positional, at: 0.into() }))),
        ("undef", |_| Ok(Value::UNDEFINED)),
    ];
    for (name, function) in all {
        environment.add_function(name, move |arguments: Rest<ValueOrKwargs>| {
            function(Arguments::from_values(&arguments.into_values())?)
        });
    }
    environment.add_function("namespace", minijinja::functions::namespace);
    for (name, reason) in REFUSED {
        environment.add_function(name, move |_: Rest<ValueOrKwargs>| -> Result<Value, Error> {
            Err(invalid(format!("`{name}` is not supported: {reason}")))
        });
    }
}

fn range(arguments: Arguments) -> Result<Value, Error> {
    let [first, second, step] = arguments.bind(["start", "stop", "step"], 1)?;
    let (start, stop) = match optional(&second, integer)? {
        Some(stop) => (integer(&first)?, stop),
        None => (0, integer(&first)?),
    };
    match optional(&step, integer)?.unwrap_or(1) {
        0 => Err(invalid("the step of a range can't be zero")),
        step => Ok(Value::from_object(View::Range { start, stop, step })),
    }
}

/// Returns a function that gives nothing at its first call, and the separator after that.
fn joiner(arguments: Arguments) -> Result<Value, Error> {
    let [separator] = arguments.bind(["sep"], 0)?;
    let separator = optional(&separator, python::str)?.unwrap_or(", ".into());
    let was_called = AtomicBool::new(false);
    Ok(Value::from_function(move || match was_called.swap(true, Ordering::Relaxed) {
        true => separator.clone(),
        false => String::new(),
    }))
}

#[derive(Debug)]
struct Cycler {
    items: Vec<Value>,
    at: AtomicUsize,
}

impl Cycler {
    fn item(&self, turn: usize) -> Option<Value> {
        self.items.get(turn.checked_rem(self.items.len())?).cloned()
    }
}

impl Object for Cycler {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.item(self.at.load(Ordering::Relaxed)).filter(|_| key.as_str() == Some("current"))
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        _: &[Value],
    ) -> Result<Value, Error> {
        match name {
            "next" => Ok(self.item(self.at.fetch_add(1, Ordering::Relaxed)).unwrap_or_default()),
            "reset" => {
                self.at.store(0, Ordering::Relaxed);
                Ok(().into())
            }
            _ => Err(python::unsupported(format!("the method `{name}` of a cycler"))),
        }
    }
}
