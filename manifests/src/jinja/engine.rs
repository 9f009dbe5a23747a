//! Runs one job. Only plain data goes in and out, so a worker process can do the running.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::time::ClockId;

use super::job::{Form, Inputs, Job, Outcome, RenderError};
use super::language::{self, Expression};
use super::names::{HostValues, Names};
use crate::yaml::Data;

/// A job takes no further item after this long, which is well within the worker's limit on time.
const TIME_FOR_MORE_ITEMS: Duration = Duration::from_millis(100);
/// A job takes no further item once its results are this large, for the same reason.
const BYTES_FOR_MORE_ITEMS: usize = 1 << 20;

/// Runs a job in this process.
pub(super) fn run(job: &Job, values: &Arc<HostValues>, inputs: &Inputs) -> Outcome {
    let (started, processor_time) = (Instant::now(), thread_processor_time());
    let names = Names::new(values, inputs, &job.layer);
    let expression = (job.form == Form::Expression).then(|| Expression::compile(&job.text));
    let (mut outcome, mut bytes) = (Outcome::default(), 0);
    for item in &job.items {
        names.begin(item.clone());
        let result = match &expression {
            Some(Ok(expression)) => evaluate(expression, &names),
            Some(Err(error)) => Err(error.clone()),
            None => {
                let dialect = values.variables.dialect;
                language::render(&job.text, dialect, &names.root(dialect), inputs).map(|rendered| {
                    outcome.steps += rendered.steps;
                    Data::Text(rendered.text.into())
                })
            }
        };
        let result = names.finish(result);
        bytes += result.as_ref().map_or(0, Data::size_in_memory);
        outcome.results.push(result);
        if bytes > BYTES_FOR_MORE_ITEMS || started.elapsed() > TIME_FOR_MORE_ITEMS {
            break;
        }
    }
    outcome.usage = names.into_usage();
    outcome.processor_time = thread_processor_time().saturating_sub(processor_time);
    outcome
}

fn evaluate(expression: &Expression, names: &Names) -> Result<Data, RenderError> {
    language::to_data(&expression.evaluate(&names.root(Expression::DIALECT))?)
}

fn thread_processor_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
