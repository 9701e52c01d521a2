//! Rooms: who may speak, who speaks next, and the turns that follow.
//!
//! [`floor`] decides, [`Driver`] commits its decisions, and [`Turns`] performs the jobs that they
//! leave.

pub mod access;
mod attachments;
mod chore;
mod compress;
mod conclusion;
mod crew;
mod driver;
mod floor;
mod groups;
mod hearing;
mod mentions;
mod news;
pub mod pausing;
pub mod queueing;
pub mod seats;
mod settings;
mod slots;
pub mod transcript;
mod turn;

pub use self::attachments::{Attached, Fetcher};
pub use self::chore::{Chore, End, Report};
pub use self::compress::Compress;
pub use self::conclusion::LONGEST_WORD;
pub use self::crew::{Crew, folder_of};
pub use self::driver::{Activity, Driver, is_under_way};
pub use self::floor::{Call, HandOffError, StartError, Until};
pub use self::groups::Group;
pub use self::hearing::Hearing;
pub use self::mentions::Mentions;
pub use self::settings::{Adopted, Settings, room_at};
pub use self::transcript::{Entry, surroundings};
pub use self::turn::{QUEUE, Turns};
