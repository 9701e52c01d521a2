//! OpenAI's Responses, with nothing stored at the provider.

mod request;
mod stream;

pub use self::request::body;
pub use self::stream::Assembly;
