//! OpenAI's Chat Completions, which most providers speak, each with its quirks.

mod request;
mod schema;
mod stream;

pub use self::request::body;
pub use self::stream::Assembly;

const REASONING: &str = "reasoning_content";
/// The fields in which reasoning comes as plain text.
pub const REASONING_TEXTS: [&str; 2] = [REASONING, "reasoning"];
