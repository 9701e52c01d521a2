mod base;
mod config;
mod store;
