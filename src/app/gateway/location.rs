//! Where a home keeps its store.

use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::store::StoreLocation;

/// The name of the SQLite file in `data/`.
pub const DATABASE_FILE: &str = "fleet.db";

/// The store's file, unless the home uses Redis.
pub fn database_file(home: &Path) -> PathBuf {
    home.join("data").join(DATABASE_FILE)
}

pub fn store_location(config: &Config) -> StoreLocation {
    match &config.store.redis {
        Some(address) => StoreLocation::Redis(address.clone()),
        None => StoreLocation::Sqlite(database_file(&config.home)),
    }
}
