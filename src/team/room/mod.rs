//! Rooms: who speaks next in a chat, and the turns that follow.
//!
//! The `floor` decides, and a [`RoomTransaction`] commits each decision together with the jobs that
//! it calls for. The [`TurnRunner`] performs those jobs. A turn begins with what `turn_input` takes
//! from the conversation's [`transcript`], and ends in the commit that `conclusion` writes, which
//! asks the floor again.

mod compress;
mod conclusion;
mod control;
mod discussion;
mod floor;
mod groups;
mod job;
mod mentions;
mod routine_run;
mod slots;
mod stored_floor;
mod transaction;
pub mod transcript;
mod turn;
mod turn_input;
pub mod wait_notice;

pub use self::compress::Compressions;
pub use self::conclusion::MAX_HAND_OFF_CHARS;
pub use self::control::Turns;
pub use self::discussion::Discussion;
pub use self::floor::{HandOffError, IncomingRequest, RequestState, StartTaskError};
pub use self::groups::Group;
pub use self::job::{CompressJob, QUEUE_PREFIX};
pub use self::mentions::Mentions;
pub use self::routine_run::{RoutineOutcome, RoutineReport, RoutineRun};
pub use self::stored_floor::is_under_way;
pub use self::transaction::RoomTransaction;
pub use self::transcript::TranscriptEntry;
pub use self::turn::TurnRunner;
