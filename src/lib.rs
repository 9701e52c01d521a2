//! A team of AI bots for a Feishu or Telegram group, with caps and a halt that code enforces.
//!
//! The product is the `botfleet` binary, and [`main`] is the whole of the public interface.
//! `docs/architecture.md` maps the modules.

mod agent;
mod auditor;
mod base;
mod board;
mod chat;
mod cli;
mod commands;
mod config;
mod console;
mod debate;
mod demo;
mod gateway;
mod git;
mod harness;
mod import;
mod inbox;
mod mcp;
mod model;
mod room;
mod routine;
mod runtime;
mod sandbox;
mod store;
mod tools;
mod web;
mod workflow;
mod workspace;

pub use cli::main;
