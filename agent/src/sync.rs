//! Sharing values between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in one thread is no reason for the others to stop using the value.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
