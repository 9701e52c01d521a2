//! What a restore point holds: the names in each folder, and what is behind them.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A folder's content, by name.
pub type Listing = BTreeMap<String, Entry>;

/// One thing in a folder.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    Folder(Listing),
    /// The name of its copy.
    File(String),
    Link(PathBuf),
}

pub fn collect_copies(listing: Listing, names: &mut HashSet<String>) {
    for entry in listing.into_values() {
        match entry {
            Entry::Folder(inner) => collect_copies(inner, names),
            Entry::File(copy) => {
                names.insert(copy);
            }
            Entry::Link(_) => {}
        }
    }
}
