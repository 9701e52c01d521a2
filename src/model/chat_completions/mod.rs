//! The wire format of OpenAI's Chat Completions API, which most providers use,
//! each with its quirks.

mod calls;
mod request;
mod stream;

pub use self::request::body;
pub use self::stream::Assembler;

const REASONING_FIELD: &str = "reasoning_content";
/// The fields in which reasoning comes as plain text.
pub const REASONING_TEXT_FIELDS: [&str; 2] = [REASONING_FIELD, "reasoning"];
