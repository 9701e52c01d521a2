//! Anthropic's Messages.

mod request;
mod stream;

pub use self::request::body;
pub use self::stream::Assembly;

/// The opaque field with the fingerprint of all that came before an answer.
const PREFIX: &str = "prefix";
