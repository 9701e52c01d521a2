//! Black-box tests: the real binary between a fake platform and a scripted model.
//!
//! Most tests start a `Fleet`, write to its chat as a lead, and check what is posted and what the
//! model is asked. `fleet.chat.ask(text, needle)` waits for a post that shows `needle`, so it is an
//! assertion too. The usual script, `answer_by_cue`, answers `ping-1` with `pong-1`, and never
//! finishes its answer to `ponder`.
//!
//! Tests wait for events, never for time. To show that something did not happen, they first pass a
//! barrier: `Fleet::wait_until_idle`, or the answer to a later message. `BOTFLEET_TEST_STORE=redis`
//! runs them on Redis, and `BOTFLEET_TEST_SANDBOX` names the sandbox for their commands, which is
//! otherwise off.

mod _long_waits;
mod access;
mod answers;
mod approvals;
mod auditor;
mod backup;
mod board;
mod chaos;
mod cluster;
mod commands;
mod completions;
mod connections;
mod console;
mod context;
mod debates;
mod delegation;
mod delivery;
mod doctor;
mod fakes;
mod files;
mod forges;
mod halt;
mod hand_offs;
mod hosts;
mod import;
mod layers;
mod manual;
mod mcp;
mod messages;
mod model;
mod money;
mod overload;
mod profiles;
mod providers;
mod real_model;
mod restarts;
mod rooms;
mod routines;
mod routing;
mod sandbox;
mod sdk;
mod setup;
mod stopping;
mod supervision;
mod support;
mod tools;
mod webhooks;
mod wizard;
