//! Small whole numbers.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::Invalid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Count(pub(crate) u8);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        let invalid = |_| Invalid::new(&text, "is not a whole number", "write one from 0 to 255");
        text.parse().map(Self).map_err(invalid).map_err(D::Error::custom)
    }
}
