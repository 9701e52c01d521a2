mod agent;
mod base;
mod chat;
mod config;
mod model;
mod room;
mod store;
mod tools;
