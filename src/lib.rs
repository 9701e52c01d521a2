//! A team of AI bots for a Feishu or Telegram group, with caps and a halt that code enforces.
//!
//! The product is the `botfleet` binary, and [`main`] is the whole of the public interface.
//! Each module below is a layer, and may use only those above it. `docs/internals/architecture.md` is the
//! map.

// Time, ids, secrets and HTTP clients.
mod base;

// Durable state, in SQLite or Redis.
mod store;

// The files of the botfleet home, parsed and validated.
mod config;

// Feishu, Telegram and the cards that go out to them.
mod chat;

// Language models, and what they cost.
mod model;

// This machine: commands, files, git and the web.
mod host;

// One run of one bot: the model loop, and the policy checks on its tool calls.
mod agent;

// The one lifecycle of long jobs: stops, pauses, crashes and charges.
mod jobs;

// What bots do together: rooms, tasks, debates, audits and routines.
mod team;

// The entry points: messages, slash commands, the bots' tools and the console.
mod api;

// The gateway and the command line.
mod app;

pub use app::cli::main;
