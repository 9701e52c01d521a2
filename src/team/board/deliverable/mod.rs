//! Checks what a bot wants to submit, and turns what it has left in its folder into a submission.
//!
//! The errors are texts for the bot, which can mend the problem and submit again.

mod artifacts;
mod change;
mod hand_off;
mod rules;

pub use self::artifacts::save_artifacts;
pub(super) use self::artifacts::write_file;
pub use self::change::commit_work;
pub(super) use self::change::{commit_author, commit_message, inspect_and_commit};
pub use self::hand_off::check_hand_off;
pub use self::rules::check_cases;
pub(super) use self::rules::protected_files;
