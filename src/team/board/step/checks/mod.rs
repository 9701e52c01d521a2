//! The steps in which the gateway runs a project's checks or a reviewer's cases.
//!
//! It takes no bot's word that they pass. It runs them in the sandbox, on a clean checkout, and
//! without any bot's credentials. `workflow/verification.rs` says what the results lead to.
//!
//! The modules are declared in groups. Each group uses only those above it.

// Running commands in the project's lasting checkout.
mod command;
mod environment;
mod results;
mod sandbox_limits;
mod shared_checkout;
mod suite;

// What a commit does to the tests.
mod comparison;
mod edited_files;
mod moves;
mod red_base;
mod trial;

// The probes.
mod old_tests;
mod pin;
mod sabotage;
mod sabotage_candidates;

// The steps.
mod base;
mod cases;
mod verify;

pub use self::command::{RunPlace, cannot_verify};
pub use self::environment::SetupResult;
