//! Credentials, and their removal from any text that leaves the process or is stored.

use std::borrow::Cow;
use std::fmt;
use std::sync::{PoisonError, RwLock};

/// Anything shorter is a placeholder such as `none`, and hiding it would garble ordinary words.
const SHORTEST: usize = 8;
const MASK: &str = "[REDACTED]";

/// Process-wide, like the log that it guards. A secret stays known after a reload has replaced it.
static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// A value that [`redact`] hides from the moment it is made.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: String) -> Self {
        hide(&value);
        Self(value)
    }

    /// An ordinary value that travels among credentials, and that [`redact`] leaves alone.
    pub fn unlisted(value: String) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

/// Has [`redact`] hide `value` from now on.
pub fn hide(value: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if value.len() >= SHORTEST && !known.iter().any(|secret| secret == value) {
        known.push(value.to_owned());
        // A secret that contains another must be replaced first.
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.iter().fold(Cow::Borrowed(text), |text, secret| {
        if text.contains(secret) { Cow::Owned(text.replace(secret, MASK)) } else { text }
    })
}

/// How many bytes of a text that is still arriving can go to [`redact`] now without splitting a secret.
pub fn settled(text: &str) -> usize {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let split_by = |cut: usize, secret: &String| {
        let agrees = |start: &usize| text.as_bytes()[*start..].iter().zip(secret.bytes()).all(|(a, b)| *a == b);
        (cut.saturating_sub(secret.len() - 1)..cut).find(agrees)
    };
    let mut cut = text.len();
    while let Some(start) = known.iter().find_map(|secret| split_by(cut, secret)) {
        cut = start;
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_whole_and_placeholders_are_not() {
        let secrets = ["sk-inner-key", "sk-inner-key-and-more", "none"].map(|value| Secret::new(value.into()));
        assert_eq!(redact("sk-inner-key-and-more, sk-inner-key, none"), "[REDACTED], [REDACTED], none");
        assert_eq!(format!("{:?}", secrets[2]), MASK);
    }
}
