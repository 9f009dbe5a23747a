//! What came of refreshing the index.

use crate::failure::Failure;

#[derive(Debug, Default)]
pub(super) struct Refresh {
    /// The last of the package manager's errors and warnings, to quote in a failure.
    pub(super) complaints: String,
    /// Every line that says that an index was not fetched. A mere warning is not among them.
    pub(super) failures: Vec<String>,
}

impl Refresh {
    /// Describes a refresh that could not start, or did not end in time.
    pub(super) fn unfinished(failure: &Failure) -> Self {
        Self { complaints: failure.to_string(), failures: vec![failure.to_string()] }
    }
}
