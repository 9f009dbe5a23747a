//! Evaluates an expression for many items of a `forEach` at once.
//!
//! A round trip to the worker takes several times as long as a typical expression.

use std::sync::Arc;

use foldhash::HashMap;

use crate::jinja::{Evaluation, RenderError};
use crate::yaml::Data;

/// This many items are sent at once. The worker may answer for fewer of them.
const ITEMS_PER_JOB: usize = 512;

type Item = Option<Arc<Data>>;

#[derive(Default)]
pub(super) struct Batch {
    items: Vec<Item>,
    position: usize,
    expressions: HashMap<String, Results>,
}

enum Results {
    /// The results for the items from the position `first` on.
    Known { first: usize, results: Vec<Result<Data, RenderError>> },
    /// The expression used a secret or went over a limit, and the worker doesn't say for which item.
    OneAtATime,
}

impl Batch {
    pub(super) fn begin(&mut self, items: &[Item]) {
        *self = Self { items: items.into(), ..Self::default() };
    }

    pub(super) fn move_to(&mut self, position: usize) {
        self.position = position;
    }

    /// Returns the result for the current item, or `None` if it has to be evaluated by itself.
    pub(super) fn result(
        &mut self,
        expression: &str,
        evaluate: impl FnOnce(Vec<Item>) -> Evaluation,
    ) -> Option<Result<Data, RenderError>> {
        match self.expressions.get(expression) {
            Some(Results::OneAtATime) => return None,
            Some(Results::Known { first, results }) if self.position - first < results.len() => {
                return results.get(self.position - first).cloned();
            }
            _ => {}
        }
        let rest = self.items.get(self.position..).filter(|rest| rest.len() > 1)?;
        let evaluation = evaluate(rest.iter().take(ITEMS_PER_JOB).cloned().collect());
        if evaluation.cost.was_cut_short || !evaluation.secrets.is_empty() {
            self.expressions.insert(expression.into(), Results::OneAtATime);
            return None;
        }
        let result = evaluation.results.first().cloned();
        let results = Results::Known { first: self.position, results: evaluation.results };
        self.expressions.insert(expression.into(), results);
        result
    }
}
