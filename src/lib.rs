mod base;
mod store;
