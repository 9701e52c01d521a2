//! Black-box tests: the real binary between a fake platform and a scripted model.
//!
//! Tests wait for events, never for time. To show that something did not happen, they first pass a barrier:
//! `Fleet::settle`, or the answer to a later message. `BOTFLEET_TEST_STORE=redis` runs them on Redis.

mod access;
mod commands;
mod connections;
mod delivery;
mod fakes;
mod halt;
mod hand_offs;
mod layers;
mod model;
mod real_model;
mod restarts;
mod rooms;
mod routing;
mod sandbox;
mod sdk;
mod setup;
mod support;
