//! Rooms: who may speak, who speaks next, and the turns that follow.
//!
//! [`floor`] decides, [`Driver`] commits its decisions, and [`Turns`] performs the jobs that they leave.

pub mod access;
mod conclusion;
mod driver;
mod floor;
mod mentions;
mod news;
mod settings;
mod transcript;
mod turn;

pub use self::conclusion::LONGEST_WORD;
pub use self::driver::{Activity, Driver};
pub use self::floor::{Call, HandOffError};
pub use self::mentions::Mentions;
pub use self::settings::{Adopted, Settings, room_of_work};
pub use self::transcript::Entry;
pub use self::turn::{QUEUE, Turns};
