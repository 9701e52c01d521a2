//! Rooms: who may speak, who speaks next, and the turns that follow.
//!
//! [`floor`] decides, [`Driver`] commits its decisions, and [`TurnRunner`] performs the jobs that they
//! leave.

mod chore;
mod compress;
mod conclusion;
mod control;
mod driver;
mod floor;
mod groups;

mod mentions;
mod news;
pub mod queueing;

mod slots;
pub mod transcript;
mod turn;

pub use self::chore::{RoutineOutcome, RoutineReport, RoutineRun};
pub use self::compress::{CompressJob, Compressions};
pub use self::conclusion::MAX_HAND_OFF_CHARS;
pub use self::control::Turns;
pub use self::driver::{RoomTransaction, is_under_way};
pub use self::floor::{HandOffError, IncomingRequest, StartError};
pub use self::groups::Group;
pub use self::mentions::Mentions;
pub use self::transcript::{TranscriptEntry, surroundings};
pub use self::turn::{QUEUE, TurnRunner};
