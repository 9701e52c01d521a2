//! The wire format of Anthropic's Messages API.

mod request;
mod stream;

pub use self::request::body;
pub use self::stream::Assembler;

/// The opaque field with the fingerprint of all that came before an answer. The answer's thinking
/// blocks are valid only as long as that is unchanged.
const PREFIX_FIELD: &str = "prefix";
