//! Credentials, and their removal from any text that leaves the process or is stored.

use std::borrow::Cow;
use std::fmt;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde::{Deserialize, Serialize};

use super::random;

/// Anything shorter is a placeholder such as `none`, and hiding it would garble ordinary words.
const MIN_SECRET_BYTES: usize = 8;
/// Keys and passwords that the manuals of local servers and databases suggest. They are public, and
/// also occur as ordinary words in code, so they are not hidden.
const PLACEHOLDERS: &str = "lm-studio lmstudio not-needed no-key-required sk-no-key-required \
                            token-abc123 anything placeholder dummy-key your-api-key password \
                            changeme postgres minioadmin";
/// What replaces a secret in text.
pub const MASK: &str = "[REDACTED]";
/// How many hex digits of a secret's hash a [`Mask`] stores: enough to tell a home's secrets apart,
/// and too few to confirm a guess.
const TAG_LENGTH: usize = 6;

/// Every secret to hide, longest first. The list is process-wide because the log is. A secret stays
/// in it after a reload has replaced it.
static KNOWN_SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

fn known_secrets() -> RwLockReadGuard<'static, Vec<String>> {
    KNOWN_SECRETS.read().unwrap_or_else(PoisonError::into_inner)
}

fn known_secrets_mut() -> RwLockWriteGuard<'static, Vec<String>> {
    KNOWN_SECRETS
        .write()
        .unwrap_or_else(PoisonError::into_inner)
}

/// A value that [`redact`] hides from the moment it is created.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: String) -> Self {
        hide(&value);
        Self(value)
    }

    /// Wraps an ordinary value that is passed along with credentials. [`redact`] leaves it alone.
    pub fn unredacted(value: String) -> Self {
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

/// Makes [`redact`] hide `value` from now on, unless it is a placeholder.
pub fn hide(value: &str) {
    let is_placeholder = value.len() < MIN_SECRET_BYTES
        || PLACEHOLDERS
            .split(' ')
            .any(|placeholder| placeholder.eq_ignore_ascii_case(value));
    let mut known = known_secrets_mut();
    if !is_placeholder && !known.iter().any(|secret| secret == value) {
        known.push(value.to_owned());
        // A secret that contains another must be replaced first.
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// A value that may turn out to be no secret, such as a key that has yet to be tried. It is hidden
/// until this is dropped, and afterwards only if it is [kept](Self::keep) or was hidden before.
pub struct ProvisionalSecret {
    forget_on_drop: Option<String>,
}

impl ProvisionalSecret {
    pub fn new(value: &str) -> Self {
        let was_known = known_secrets().iter().any(|secret| secret == value);
        hide(value);
        Self {
            forget_on_drop: (!was_known).then(|| value.into()),
        }
    }

    pub fn keep(mut self) {
        self.forget_on_drop = None;
    }
}

impl Drop for ProvisionalSecret {
    fn drop(&mut self) {
        if let Some(value) = &self.forget_on_drop {
            known_secrets_mut().retain(|secret| secret != value);
        }
    }
}

/// Records that the [`MASK`] at some place in a text replaced a secret. It is safe to store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    /// In bytes, from the start of the masked text.
    offset: usize,
    /// The start of the secret's hash.
    tag: String,
}

fn tag_of(secret: &str) -> String {
    random::fingerprint(secret)[..TAG_LENGTH].into()
}

/// Like [`redact`], in a way that [`unmask`] can undo.
pub fn mask(mut text: &str) -> (String, Vec<Mask>) {
    let known = known_secrets();
    let mut masked = String::new();
    let mut masks = Vec::new();
    let present: Vec<_> = known
        .iter()
        .filter(|secret| text.contains(*secret))
        .collect();

    while let Some((start, secret)) = find_first(text, &present) {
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

/// The earliest of `secrets` in `text`, with its offset. Of several that start at one offset, the
/// first in the list wins, which is the longest.
fn find_first<'a>(text: &str, secrets: &[&'a String]) -> Option<(usize, &'a str)> {
    secrets
        .iter()
        .filter_map(|&secret| Some((text.find(secret)?, secret.as_str())))
        .min_by_key(|(start, _)| *start)
}

/// Undoes [`mask`], or returns `None` if a secret is no longer known. A [`MASK`] that the text's
/// author merely copied is not among `masks` and stays as it is, so this reveals no secret to them.
pub fn unmask(text: &str, masks: &[Mask]) -> Option<String> {
    let known = known_secrets();
    let mut original = String::new();
    let mut position = 0;
    for mask in masks {
        original += text.get(position..mask.offset)?;
        original += known.iter().find(|secret| tag_of(secret) == mask.tag)?;
        position = mask.offset + MASK.len();
    }
    Some(original + text.get(position..)?)
}

/// Replaces every known secret in `text` with [`MASK`].
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for secret in known_secrets().iter() {
        if text.contains(secret) {
            text = Cow::Owned(text.replace(secret, MASK));
        }
    }
    text
}

/// How many bytes of a text that is still arriving can go to [`redact`] now without splitting a
/// secret.
pub fn redactable_prefix_len(text: &str) -> usize {
    let known = known_secrets();
    let mut cut = text.len();
    while let Some(start) = known
        .iter()
        .find_map(|secret| start_if_split(text, cut, secret))
    {
        cut = start;
    }
    cut
}

/// Where `secret` starts in `text`, if cutting at `cut` could split it. The end of the secret may
/// not have arrived yet.
fn start_if_split(text: &str, cut: usize, secret: &str) -> Option<usize> {
    let earliest_start = cut.saturating_sub(secret.len() - 1);
    (earliest_start..cut).find(|&start| {
        let mut pairs = text.as_bytes()[start..].iter().zip(secret.as_bytes());
        pairs.all(|(actual, expected)| actual == expected)
    })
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
        let original = "写 zq-round-trip-longer [REDACTED] zq-round-trip";
        let (masked, masks) = mask(original);
        assert_eq!(masked, "写 [REDACTED] [REDACTED] [REDACTED]");
        assert_eq!(unmask(&masked, &masks).as_deref(), Some(original));
        assert_eq!(unmask(&masked, &[]).as_ref(), Some(&masked));
        assert_eq!(unmask("cut", &masks), None);
    }

    #[test]
    fn dropped_provisional_secret_is_forgotten_unless_known_before() {
        hide("zq-known-before");
        let [known, rejected, accepted] =
            ["zq-known-before", "zq-rejected", "zq-accepted"].map(ProvisionalSecret::new);
        let (masked, masks) = mask("zq-rejected");
        assert_eq!(masked, MASK);
        drop(known);
        drop(rejected);
        accepted.keep();
        assert_eq!(
            redact("zq-known-before zq-rejected zq-accepted"),
            "[REDACTED] zq-rejected [REDACTED]"
        );
        assert_eq!(unmask(&masked, &masks), None);
    }
}
