//! Instant queries, through Prometheus's HTTP API.

use std::collections::BTreeMap;
use std::time::Duration;

use datum_providers::{Failure, http};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: u64 = 512 << 20;

pub(crate) struct Prometheus {
    url: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct Sample {
    #[serde(rename = "metric")]
    labels: BTreeMap<String, String>,
    /// The time of the query by the server's clock, and the sample's value.
    value: (f64, String),
}

impl Sample {
    pub(super) fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub(super) fn time(&self) -> f64 {
        self.value.0
    }

    pub(super) fn number(&self) -> f64 {
        self.value.1.parse().unwrap_or(0.0)
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    /// A VictoriaMetrics cluster says in this way that some of its storage nodes didn't answer.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Sample>,
}

impl Prometheus {
    pub(crate) fn at(url: &str) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        Self { url: format!("{scheme}{}", url.trim_end_matches('/')) }
    }

    /// Returns the URL without its user name and password.
    pub(crate) fn shown(&self) -> String {
        let (scheme, rest) = self.url.split_once("://").unwrap_or_default();
        format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
    }

    pub(super) fn query(&self, query: &str, time: Option<f64>) -> Result<Vec<Sample>, Failure> {
        let help =
            "specify the URL of the Prometheus web interface, such as http://prometheus:9090";
        let unreachable = |error: ureq::Error| {
            let cause = error.to_string().replace(&self.url, &self.shown());
            Failure::new(format!("can't ask Prometheus at {}: {cause}", self.shown())).help(help)
        };
        let query = utf8_percent_encode(query, NON_ALPHANUMERIC);
        let time = time.map(|time| format!("&time={time}")).unwrap_or_default();
        let url = format!("{}/api/v1/query?query={query}{time}", self.url);
        let mut response = http::get(&url, TIMEOUT).map_err(unreachable)?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let complaint = match serde_json::from_slice(&body.map_err(unreachable)?) {
            Ok(Answer { is_partial: true, .. }) => {
                "the answer is partial, so hosts may be missing from it".into()
            }
            // A warning means that part of the fleet may be missing from the answer.
            Ok(Answer { data: Some(data), warnings, .. }) if warnings.is_empty() => {
                return Ok(data.result);
            }
            Ok(Answer { error: Some(error), .. }) => error,
            Ok(Answer { warnings, .. }) if !warnings.is_empty() => warnings.join("; "),
            _ => {
                let message = format!(
                    "{} answered {}, which is not a Prometheus response",
                    self.shown(),
                    response.status()
                );
                return Err(Failure::new(message).help(help));
            }
        };
        Err(Failure::new(format!("Prometheus at {} says: {complaint}", self.shown())))
    }
}
