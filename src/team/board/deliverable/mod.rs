//! Checks what a bot wants to submit, and turns what it has left in its folder into a submission.
//!
//! The errors are texts for the bot, which can mend the problem and submit again.

mod artifacts;
mod change;
mod hand_off;
mod message;
mod rules;

pub use self::artifacts::save_artifacts;
pub(super) use self::artifacts::write_file;
pub use self::change::commit_work;
pub(super) use self::change::{Inspection, commit_author};
pub use self::hand_off::check_hand_off;
pub(super) use self::message::{TASK_TRAILER, commit_message, revision_message};
pub use self::rules::check_cases;
