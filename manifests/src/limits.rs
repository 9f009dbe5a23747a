//! The limits on what one host's resources may cost together.
//!
//! Each resource is bounded where it is resolved. These totals stop many resources that each fit.

use std::ops::AddAssign;
use std::time::Duration;

use crate::diagnostic::{Diagnostic, Span};

const MAX_RESOURCES: usize = 200_000;
const MAX_DEPENDENCIES: usize = 5_000_000;
pub(crate) const MAX_GENERATED_BYTES: usize = 256 << 20;
const MAX_TEMPLATE_STEPS: u64 = 100_000_000;
/// Steps are the same on every machine, so they normally run out first. This limit is for
/// templates that do much work in few steps.
const MAX_TEMPLATE_TIME: Duration = Duration::from_secs(60);

/// What resolving one resource, or all the resources of a host, has cost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) resources: usize,
    pub(crate) dependencies: usize,
    /// The bytes that templates, placeholders and error messages have produced.
    pub(crate) generated_bytes: usize,
    pub(crate) template_steps: u64,
    /// This is processor time, so other work on the machine doesn't add to it.
    pub(crate) template_time: Duration,
    /// Whether a single resource went over a limit, and has reported that as its own error.
    pub(crate) was_cut_short: bool,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.resources = self.resources.saturating_add(more.resources);
        self.dependencies = self.dependencies.saturating_add(more.dependencies);
        self.generated_bytes = self.generated_bytes.saturating_add(more.generated_bytes);
        self.template_steps += more.template_steps;
        self.template_time += more.template_time;
        self.was_cut_short |= more.was_cut_short;
    }
}

impl Cost {
    pub(crate) fn is_within_limits(&self) -> bool {
        !self.was_cut_short && self.exceeded_limit().is_none()
    }

    /// Estimates the memory that the resolved resources take, in bytes.
    pub(crate) fn size_in_memory(&self) -> usize {
        let graph =
            self.resources.saturating_mul(512).saturating_add(self.dependencies.saturating_mul(64));
        graph.saturating_add(self.generated_bytes)
    }

    /// Returns an error for the resource at `span`, if this total is over a limit.
    pub(crate) fn limit_error(&self, span: &Span) -> Option<Diagnostic> {
        let (limit, help) = self.exceeded_limit()?;
        let message = format!("this resource takes the manifests over the limit of {limit}");
        Some(span.error(message).with_help(help))
    }

    /// Returns the limit that is exceeded, in words, and what to do about it.
    fn exceeded_limit(&self) -> Option<(&'static str, &'static str)> {
        let simplify = "look for a long loop in a template that many resources use";
        if self.resources > MAX_RESOURCES {
            Some((
                "200,000 resources a host",
                "ship large trees of files as a package; each entry in a Package's `names` also \
                 counts as a resource",
            ))
        } else if self.dependencies > MAX_DEPENDENCIES {
            Some((
                "5 million dependencies a host",
                "a dependency to or from a Package with `names` counts once for each name; \
                 depend on only the names that are needed",
            ))
        } else if self.generated_bytes > MAX_GENERATED_BYTES {
            Some((
                "256 MiB of generated text a host",
                "use `source` for large content, since a source is not held in memory",
            ))
        } else if self.template_steps > MAX_TEMPLATE_STEPS {
            Some(("100 million template steps a host", simplify))
        } else if self.template_time > MAX_TEMPLATE_TIME {
            Some(("60 seconds of processor time for a host's templates", simplify))
        } else {
            None
        }
    }
}
