mod base;
mod chat;
mod config;
mod store;
