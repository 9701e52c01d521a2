//! The cards that a chat sees of a task.
//!
//! The gateway's own words are in the repository's `cards/texts/`, where they are translated. The
//! Markdown that is made here holds only symbols and what bots, people and commands wrote.

mod ending;
mod events;
mod parts;
mod proof;
mod pull_request;
mod requests;
mod status;

pub use self::ending::is_unfixed;
pub use self::events::{
    BLOCKED_TEXT, START_TEXT, answered_block, for_event, new_labels, start, warning,
};
pub use self::parts::{findings, text, translated};
pub use self::proof::{all_runs, facts as proof_facts};
pub use self::pull_request::{forge_refusal, pull_request_facts};
pub use self::requests::{question, your_turn};
pub use self::status::{CardContext, elapsed_minutes, facts, fingerprint, status};
