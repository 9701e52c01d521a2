//! The ways in which people and bots ask for something.
//!
//! Each module may use only those above it.

// What a model can call.
pub mod tools;

// Slash commands.
pub mod commands;

// The decision on each arriving message.
pub mod inbox;

// The web console's routes, which the command line uses too.
pub mod console;
