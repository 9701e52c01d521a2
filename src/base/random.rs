//! Unguessable ids and stable fingerprints.

use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

pub fn number() -> u64 {
    #[cfg(test)]
    if let Some(seeded) = super::fake::number() {
        return seeded;
    }
    let random = generate(&SystemRandom::new()).expect("the system provides randomness");
    u64::from_le_bytes(random.expose())
}

/// Sixteen random hex digits.
pub fn id() -> String {
    format!("{:016x}", number())
}

/// Sixteen hex digits that depend only on `text`.
pub fn fingerprint(text: &str) -> String {
    digest(&SHA256, text.as_bytes())
        .as_ref()
        .iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
