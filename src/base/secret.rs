//! Credentials, and their removal from any text that leaves the process or is stored.

use std::borrow::Cow;
use std::fmt;
use std::sync::{PoisonError, RwLock};

use serde::{Deserialize, Serialize};

use super::random;

/// Anything shorter is a placeholder such as `none`, and hiding it would garble ordinary words.
const SHORTEST: usize = 8;
/// What the manuals of local servers and databases give as the key or password. These are public,
/// and words of code.
const PLACEHOLDERS: &str = "lm-studio lmstudio not-needed no-key-required sk-no-key-required \
                            token-abc123 anything placeholder dummy-key your-api-key password \
                            changeme postgres minioadmin";
pub const MASK: &str = "[REDACTED]";
/// Hex digits of a secret's hash: enough to tell a home's secrets apart, and too few to check a
/// guess by.
const TAG_LENGTH: usize = 6;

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
    let is_placeholder = value.len() < SHORTEST
        || PLACEHOLDERS
            .split(' ')
            .any(|it| it.eq_ignore_ascii_case(value));
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if !is_placeholder && !known.iter().any(|secret| secret == value) {
        known.push(value.to_owned());
        // A secret that contains another must be replaced first.
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// A value that may turn out to be no secret, such as a key that has yet to be tried. It is hidden
/// until this is dropped, and afterwards only if it is [kept](Self::keep) or was hidden before.
pub struct Candidate(Option<String>);

impl Candidate {
    pub fn new(value: &str) -> Self {
        let was_known = KNOWN
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .any(|secret| secret == value);
        hide(value);
        Self((!was_known).then(|| value.into()))
    }

    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        if let Some(value) = &self.0 {
            KNOWN
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .retain(|secret| secret != value);
        }
    }
}

/// Where in a text a [`MASK`] stands for a secret, and for which. It can be stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    offset: usize,
    tag: String,
}

fn tag_of(secret: &str) -> String {
    random::fingerprint(secret)[..TAG_LENGTH].into()
}

/// Like [`redact`], in a way that [`unmask`] can undo.
pub fn mask(mut text: &str) -> (String, Vec<Mask>) {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let mut masked = String::new();
    let mut masks = Vec::new();
    let present: Vec<_> = known
        .iter()
        .filter(|secret| text.contains(*secret))
        .collect();
    // Of those that start at one place, the longest comes first.
    while let Some((start, secret)) = present
        .iter()
        .filter_map(|it| Some((text.find(*it)?, it)))
        .min_by_key(|it| it.0)
    {
        masked += &text[..start];
        masks.push(Mask {
            offset: masked.len(),
            tag: tag_of(secret),
        });
        masked += MASK;
        text = &text[start + secret.len()..];
    }
    (masked + text, masks)
}

/// The text as it was written. A mask that its author merely copied stays one, so this tells nobody
/// a secret. Gives `None` if a secret is no longer known.
pub fn unmask(text: &str, masks: &[Mask]) -> Option<String> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let mut written = String::new();
    let mut position = 0;
    for mask in masks {
        written += text.get(position..mask.offset)?;
        written += known.iter().find(|secret| tag_of(secret) == mask.tag)?;
        position = mask.offset + MASK.len();
    }
    Some(written + text.get(position..)?)
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.iter().fold(Cow::Borrowed(text), |text, secret| {
        if text.contains(secret) {
            Cow::Owned(text.replace(secret, MASK))
        } else {
            text
        }
    })
}

/// How many bytes of a text that is still arriving can go to [`redact`] now without splitting a
/// secret.
pub fn settled(text: &str) -> usize {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let split_by = |cut: usize, secret: &String| {
        let agrees = |start: &usize| {
            text.as_bytes()[*start..]
                .iter()
                .zip(secret.bytes())
                .all(|(a, b)| *a == b)
        };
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
        let secrets = ["sk-inner-key", "sk-inner-key-and-more", "none"]
            .map(|value| Secret::new(value.into()));
        assert_eq!(
            redact("sk-inner-key-and-more, sk-inner-key, none"),
            "[REDACTED], [REDACTED], none"
        );
        assert_eq!(format!("{:?}", secrets[2]), MASK);
        hide("Postgres");
        assert_eq!(redact("Postgres"), "Postgres");
    }

    #[test]
    fn only_what_was_masked_is_unmasked() {
        hide("zq-round-trip");
        hide("zq-round-trip-longer");
        let written = "写 zq-round-trip-longer [REDACTED] zq-round-trip";
        let (masked, masks) = mask(written);
        assert_eq!(masked, "写 [REDACTED] [REDACTED] [REDACTED]");
        assert_eq!(unmask(&masked, &masks).as_deref(), Some(written));
        assert_eq!(unmask(&masked, &[]).as_ref(), Some(&masked));
        assert_eq!(unmask("cut", &masks), None);
    }

    #[test]
    fn a_rejected_candidate_leaves_the_list_as_it_was() {
        hide("zq-known-before");
        let [known, rejected, accepted] =
            ["zq-known-before", "zq-rejected", "zq-accepted"].map(Candidate::new);
        let (masked, masks) = mask("zq-rejected");
        assert_eq!(masked, MASK);
        drop((known, rejected));
        accepted.keep();
        assert_eq!(
            redact("zq-known-before zq-rejected zq-accepted"),
            "[REDACTED] zq-rejected [REDACTED]"
        );
        assert_eq!(unmask(&masked, &masks), None);
    }
}
