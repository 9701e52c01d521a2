//! A home's `data/` folder, which one process at a time may lock and open the store of.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::integrity;
use super::location::DATABASE_FILE;
use crate::api::console::control;
use crate::base::random;
use crate::config::Config;
use crate::store::{JobRunner, Store};

/// The lock on a home's `data/` folder.
pub struct DataFolder {
    pub(super) path: PathBuf,
    /// It stays the same after a restart, so that the gateway can take its leases back at once.
    pub(super) gateway_id: String,
    /// The system unlocks it when the process ends, however it ends.
    _lock_file: File,
}

impl DataFolder {
    pub fn lock(home: &Path) -> Result<Self> {
        Self::try_lock(home)?.with_context(|| {
            format!(
                "another gateway is already running on {}. End it first, or choose another --home",
                home.display()
            )
        })
    }

    /// Returns `None` if a gateway or another command holds the lock.
    pub fn try_lock(home: &Path) -> Result<Option<Self>> {
        let path = home.join("data");
        let unusable = || format!("{} is not usable; check its permissions", path.display());

        let mut lock_file = open_lock_file(&path).with_context(unusable)?;
        match lock_file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        }

        // If this file is there, it holds the address of a gateway that has ended.
        let _ = fs::remove_file(home.join(control::FILE));
        let gateway_id = read_or_create_id(&mut lock_file).with_context(unusable)?;
        Ok(Some(Self {
            path,
            gateway_id,
            _lock_file: lock_file,
        }))
    }

    /// Opens the store, unless it has lost its content. A halt that could not be stored when it was
    /// ordered is stored first.
    pub async fn open_store(&self, config: &Config) -> Result<(Store, JobRunner)> {
        let (store, job_runner) = self.connect(config).await?;
        integrity::check_content(config, &store).await?;
        control::restore_pending_halt(&store, config).await?;
        Ok((store, job_runner))
    }

    async fn connect(&self, config: &Config) -> Result<(Store, JobRunner)> {
        let Some(address) = &config.store.redis else {
            let file = self.path.join(DATABASE_FILE);
            integrity::prepare_file(config, &file).await?;
            return Store::sqlite(&file, &self.gateway_id)
                .with_context(|| format!("cannot open {}", file.display()));
        };

        let gateway_name = config.name.as_ref().unwrap_or(&self.gateway_id);
        Store::redis(address, gateway_name).await.map_err(|error| {
            let fix = "Start Redis or correct [store], or remove the key to use SQLite";
            config.error("store.url", format!("{error}. {fix}")).into()
        })
    }
}

/// Creates the folder and the file if they are missing.
fn open_lock_file(folder: &Path) -> io::Result<File> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(folder.join("gateway"))
}

/// The lock file also holds the gateway's id.
fn read_or_create_id(lock_file: &mut File) -> io::Result<String> {
    let mut id = String::new();
    lock_file.read_to_string(&mut id)?;
    if id.is_empty() {
        id = random::id();
        lock_file.write_all(id.as_bytes())?;
    }
    Ok(id)
}
