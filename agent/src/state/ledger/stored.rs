//! A debt as format 1 of `owed.json` spells it.

use std::collections::BTreeMap;

use datum_manifests::{Reference, Refresh};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::debt::{Attempt, Debt};
use super::rollback::{Fallback, Rollback, Saved};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredDebt {
    #[serde(rename = "ref")]
    reference: Reference,
    real: String,
    operation: Refresh,
    cause: String,
    since: Timestamp,
    attempted: bool,
    /// An invocation, or empty text for a service that was down.
    attempted_on: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fallback: Option<StoredFallback>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredFallback {
    ran_as: Option<String>,
    saved: BTreeMap<String, Saved>,
    begun: bool,
}

impl Serialize for Debt {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        StoredDebt::from(self.clone()).serialize(output)
    }
}

impl<'de> Deserialize<'de> for Debt {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        StoredDebt::deserialize(input).map(Self::from)
    }
}

impl From<StoredDebt> for Debt {
    fn from(stored: StoredDebt) -> Self {
        let attempt = match (stored.attempted, stored.attempted_on) {
            (false, _) => Attempt::None,
            (true, None) => Attempt::Inconclusive,
            (true, Some(invocation)) if invocation.is_empty() => Attempt::WhileDown,
            (true, Some(invocation)) => Attempt::Against(invocation),
        };
        let rollback = stored.fallback.map_or(Rollback::Unavailable, |stored| {
            let fallback = Fallback { unaffected_invocation: stored.ran_as, saved: stored.saved };
            if stored.begun { Rollback::Restoring(fallback) } else { Rollback::Prepared(fallback) }
        });
        Self {
            debtor: stored.reference,
            real_name: stored.real,
            operation: stored.operation,
            cause: stored.cause,
            since: stored.since,
            attempt,
            rollback,
        }
    }
}

impl From<Debt> for StoredDebt {
    fn from(debt: Debt) -> Self {
        let begun = debt.is_rolling_back();
        let (attempted, attempted_on) = match debt.attempt {
            Attempt::None => (false, None),
            Attempt::Inconclusive => (true, None),
            Attempt::WhileDown => (true, Some(String::new())),
            Attempt::Against(invocation) => (true, Some(invocation)),
        };
        let fallback = match debt.rollback {
            Rollback::Unavailable => None,
            Rollback::Prepared(fallback) | Rollback::Restoring(fallback) => Some(StoredFallback {
                ran_as: fallback.unaffected_invocation,
                saved: fallback.saved,
                begun,
            }),
        };
        Self {
            reference: debt.debtor,
            real: debt.real_name,
            operation: debt.operation,
            cause: debt.cause,
            since: debt.since,
            attempted,
            attempted_on,
            fallback,
        }
    }
}
