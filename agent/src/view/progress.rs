//! Shows the progress of a manual pass: one live line on a terminal, and an occasional line
//! elsewhere.

use std::io::IsTerminal;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use datum_manifests::{Resource, printable};
use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::PassObserver;

/// When stderr is not a terminal, a long action is reported this often.
const LOG_EVERY: Duration = Duration::from_secs(3);

pub(crate) struct ProgressPrinter {
    is_terminal: bool,
    /// The spinner is made on first use, so that a pass with nothing to do draws nothing.
    spinner: OnceLock<ProgressBar>,
    /// When the last line was logged, its text, and what is being applied.
    logged: Mutex<(Instant, String, String)>,
}

impl ProgressPrinter {
    pub(crate) fn new() -> Self {
        let logged = Mutex::new((Instant::now(), String::new(), String::new()));
        Self { is_terminal: std::io::stderr().is_terminal(), spinner: OnceLock::new(), logged }
    }

    fn spinner(&self) -> &ProgressBar {
        self.spinner.get_or_init(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {prefix} {wide_msg}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        })
    }
}

impl PassObserver for ProgressPrinter {
    fn applying(&self, resources: &[&Resource]) {
        let [first, rest @ ..] = resources else { return };
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        let subject = format!("{}{more}:", first.reference);
        if self.is_terminal {
            self.spinner().set_prefix(subject);
            return self.spinner().set_message("applying");
        }
        self.logged.lock().unwrap_or_else(PoisonError::into_inner).2 = subject + " ";
    }

    fn progress(&self, text: &str) {
        let text = printable(text);
        if self.is_terminal {
            return self.spinner().set_message(text.into_owned());
        }
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.0.elapsed() >= LOG_EVERY && logged.1 != text {
            super::err(&format!("... {}{text}\n", logged.2));
            (logged.0, logged.1) = (Instant::now(), text.into_owned());
        }
    }

    /// A signal simply ends a manual pass, which is safe at any moment.
    fn is_stopping(&self) -> bool {
        false
    }
}

impl Drop for ProgressPrinter {
    fn drop(&mut self) {
        self.spinner.get().inspect(|spinner| spinner.finish_and_clear());
    }
}
