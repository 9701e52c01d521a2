//! How a value is stored: its format version, a space, and JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Result};

const VERSION: &str = "1";

pub fn encode(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value)
        .expect("stored types have string keys and no failing serializer");
    format!("{VERSION} {json}")
}

/// `key` is only for the error message.
pub fn decode<T: DeserializeOwned>(key: &str, stored: &str) -> Result<T> {
    let decoded = match stored.split_once(' ') {
        Some((VERSION, json)) => serde_json::from_str(json).map_err(|error| error.to_string()),
        _ => Err("it has a format that this botfleet does not know; upgrade botfleet".into()),
    };
    decoded.map_err(|reason| Error::Unreadable {
        key: key.into(),
        reason,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_carries_its_version_and_a_newer_one_is_refused() {
        assert_eq!(encode(&[1, 2]), "1 [1,2]");
        assert_eq!(decode::<Vec<u8>>("key", "1 [1,2]").unwrap(), [1, 2]);
        assert!(
            decode::<Vec<u8>>("key", "2 [1,2]")
                .unwrap_err()
                .to_string()
                .contains("upgrade")
        );
    }
}
