//! The program: it puts the layers together, and runs them.
//!
//! Each module may use only those above it.

// Reading a Hermes Agent home.
pub mod import;

// The long-running server.
pub mod gateway;

// A scripted model and a throwaway repository.
pub mod demo;

// The subcommands.
pub mod cli;
