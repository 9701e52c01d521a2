//! The wire format of OpenAI's Responses API, used so that the provider stores nothing.

mod request;
mod stream;

pub use self::request::body;
pub use self::stream::Assembler;
