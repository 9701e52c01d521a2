//! Checks what a bot wants to submit, and turns what it has left in its folder into a submission.
//!
//! The errors are texts for the bot, which can mend the problem and submit again.

mod artifacts;
mod change;
mod hand_off;
mod rules;

pub use self::artifacts::keep;
pub(super) use self::artifacts::write_file;
pub use self::change::capture;
pub(super) use self::change::{commit_author, commit_message, inspect_and_commit};
pub use self::hand_off::check_hand_off;
pub(super) use self::rules::protected_files;
pub use self::rules::vet;
