//! Evaluates Jinja for one document, and records what that has read from the host and has cost.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::batch::Batch;
use super::host::{HostContext, Lookup};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, Span};
use crate::jinja::{Evaluation, Locals, RenderError};
use crate::limits::Cost;
use crate::yaml::{Data, Node};

/// The placeholders of one resource may add this many bytes to it.
const MAX_FILLED_BYTES: usize = 64 << 20;

/// The names that one document sees, on one host.
pub(crate) struct Scope<'a> {
    pub(super) context: &'a HostContext<'a>,
    locals: RefCell<Locals>,
    batch: RefCell<Batch>,
    lookups: RefCell<Vec<Lookup>>,
    /// The kind and name of each entry in `lookups`, so that a repeat is found without a search.
    recorded: RefCell<BTreeSet<(&'static str, String)>>,
    notes: RefCell<Vec<Diagnostic>>,
    filled_bytes: Cell<usize>,
    cost: Cell<Cost>,
}

/// What a scope has recorded by the time that its document is done.
#[derive(Default)]
pub(crate) struct Record {
    /// Another host with the same values has the same result.
    pub(crate) lookups: Vec<Lookup>,
    pub(crate) notes: Vec<Diagnostic>,
    pub(crate) cost: Cost,
}

/// The result of an expression.
pub(super) enum Evaluated {
    Value(Data),
    /// The expression uses a secret. This is its trial with a dummy value.
    Secret(Box<Evaluation>),
}

impl<'a> Scope<'a> {
    pub(crate) fn new(context: &'a HostContext<'a>) -> Self {
        Self {
            context,
            locals: RefCell::default(),
            batch: RefCell::default(),
            lookups: RefCell::default(),
            recorded: RefCell::default(),
            notes: RefCell::default(),
            filled_bytes: Cell::new(0),
            cost: Cell::default(),
        }
    }

    pub(crate) fn set_locals(&self, locals: Locals) {
        *self.locals.borrow_mut() = locals;
    }

    pub(crate) fn locals(&self) -> Ref<'_, Locals> {
        self.locals.borrow()
    }

    /// Runs `visit` with each of the items in turn as `item`, until a limit is reached. An
    /// expression is then evaluated for many items at once.
    pub(crate) fn for_each_item(
        &self,
        items: &[Option<Arc<Data>>],
        mut visit: impl FnMut(usize) -> ControlFlow<()>,
    ) {
        self.batch.borrow_mut().begin(items);
        for (position, item) in items.iter().enumerate() {
            if !self.cost().is_within_limits() {
                break;
            }
            self.batch.borrow_mut().move_to(position);
            self.locals.borrow_mut().item.clone_from(item);
            self.filled_bytes.set(0);
            if visit(position).is_break() {
                break;
            }
        }
        self.batch.borrow_mut().begin(&[]);
        self.locals.borrow_mut().item = None;
    }

    pub(crate) fn cost(&self) -> Cost {
        self.cost.get()
    }

    pub(crate) fn charge(&self, more: Cost) {
        let mut cost = self.cost.get();
        cost += more;
        self.cost.set(cost);
    }

    /// Counts the bytes that a placeholder at `span` is about to add, and fails if they don't fit.
    pub(crate) fn make_room(&self, bytes: usize, span: &Span) -> Result<(), Diagnostic> {
        self.filled_bytes.set(self.filled_bytes.get().saturating_add(bytes));
        if self.filled_bytes.get() <= MAX_FILLED_BYTES {
            self.charge(Cost { generated_bytes: bytes, ..Cost::default() });
            return Ok(());
        }
        self.charge(Cost { was_cut_short: true, ..Cost::default() });
        Err((span.error("placeholders expand this resource past the limit of 64 MiB"))
            .with_help("put large content in a file and name it with `source`"))
    }

    /// A loop would repeat its notes for every item, so only the first few are kept.
    pub(super) fn add_note(&self, note: Diagnostic) {
        let mut notes = self.notes.borrow_mut();
        if notes.len() < MAX_SHOWN_ERRORS {
            notes.push(note);
        }
    }

    pub(crate) fn finish(self) -> Record {
        let (lookups, notes) = (self.lookups.into_inner(), self.notes.into_inner());
        Record { lookups, notes, cost: self.cost.get() }
    }

    /// Evaluates the text between `{{` and `}}` in the worker.
    pub(super) fn evaluate(&self, expression: &str) -> Result<Evaluated, Box<RenderError>> {
        let run =
            |items| self.context.evaluator().expression(expression, &self.locals().layer, items);
        let for_many = |items| {
            let evaluation = run(items);
            self.record_usage(&evaluation);
            // An item that went over a limit fails only if its own result is asked for.
            self.charge(Cost { was_cut_short: false, ..evaluation.cost });
            evaluation
        };
        if let Some(result) = self.batch.borrow_mut().result(expression, for_many) {
            return Ok(Evaluated::Value(result?));
        }
        let mut evaluation = run(vec![self.locals().item.clone()]);
        self.record_usage(&evaluation);
        self.charge(evaluation.cost);
        let value = evaluation.take_result()?;
        if evaluation.secrets.is_empty() {
            return Ok(Evaluated::Value(value));
        }
        evaluation.results = vec![Ok(value)];
        Ok(Evaluated::Secret(evaluation.into()))
    }

    pub(super) fn record_usage(&self, evaluation: &Evaluation) {
        let usage = &evaluation.usage;
        // Content with secrets keeps all the host's variables, to render with at each pass.
        if usage.whole_host || !evaluation.secrets.is_empty() {
            self.host_name();
        }
        for name in usage.vars.iter().chain(&usage.hidden_vars) {
            self.var(name);
        }
        for name in &usage.labels {
            self.label(name);
        }
        evaluation.facts.iter().for_each(|name| self.record_fact(name));
    }

    pub(super) fn host_name(&self) -> &'a str {
        self.record("host", "", || Lookup::WholeHost);
        &self.context.host.name
    }

    pub(super) fn label(&self, name: &str) -> Option<&'a str> {
        let value = self.context.host.labels.get(name);
        self.record("labels", name, || Lookup::Label(name.into(), value.cloned()));
        value.map(String::as_str)
    }

    pub(super) fn var(&self, path: &str) -> Option<&'a Node> {
        self.record("vars", path, || Lookup::Var(path.into(), self.context.digest_of_var(path)));
        self.context.var(path)
    }

    pub(super) fn record_fact(&self, name: &str) {
        self.record("facts", name, || Lookup::Fact(name.into(), self.context.digest_of_fact(name)));
    }

    fn record(&self, kind: &'static str, name: &str, lookup: impl FnOnce() -> Lookup) {
        if self.recorded.borrow_mut().insert((kind, name.into())) {
            // A template can make up names by the million.
            self.charge(Cost { generated_bytes: name.len(), ..Cost::default() });
            self.lookups.borrow_mut().push(lookup());
        }
    }
}
