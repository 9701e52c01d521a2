//! The copies of files that restore points share.
//!
//! A copy is named for the identity of its original, so a file that has not changed is copied only
//! once. A restored file has a new identity, which is recorded as an alias of its copy's name.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use bytesize::{GIB, MIB};

/// A pass leaves this much of the disk free, unless it needs no more than [`ALLOWANCE_BYTES`].
const MIN_FREE_BYTES: u64 = GIB;
const ALLOWANCE_BYTES: u64 = 64 * MIB;
const TICK_INTERVAL: Duration = Duration::from_millis(2);
/// Enough for a file system that counts in steps of two seconds.
const MAX_TICK_ATTEMPTS: usize = 1100;

/// The copies, open for one pass over all the files.
pub struct Copies {
    folder: PathBuf,
    aliases_file: PathBuf,
    names: HashSet<String>,
    bytes_left: u64,
    old_aliases: HashMap<String, String>,
    /// Those that this pass has met or made. The others are of files that are gone.
    aliases: HashMap<String, String>,
}

impl Copies {
    pub fn open(parent: &Path) -> io::Result<Self> {
        let folder = folder_of_copies(parent);
        fs::create_dir_all(&folder)?;
        let mut names = HashSet::new();
        for entry in fs::read_dir(&folder)? {
            names.insert(entry?.file_name().to_string_lossy().into_owned());
        }

        let disk = rustix::fs::statvfs(&folder)?;
        let free_bytes = disk.f_bavail.saturating_mul(disk.f_frsize);

        // Without the aliases, files are only copied again.
        let aliases_file = parent.join("aliases.json");
        let json = fs::read(&aliases_file).unwrap_or_default();
        Ok(Self {
            folder,
            aliases_file,
            names,
            bytes_left: free_bytes
                .saturating_sub(MIN_FREE_BYTES)
                .max(ALLOWANCE_BYTES),
            old_aliases: serde_json::from_slice(&json).unwrap_or_default(),
            aliases: HashMap::new(),
        })
    }

    /// The name that a copy of this file has, or would have.
    pub fn name_for(&mut self, metadata: &Metadata) -> String {
        let identity = identity(metadata);
        let Some(name) = self.old_aliases.get(&identity) else {
            return identity;
        };
        self.aliases.insert(identity, name.clone());
        name.clone()
    }

    /// Returns the name of the file's copy.
    pub fn save(&mut self, path: &Path, metadata: &Metadata) -> io::Result<String> {
        let name = self.name_for(metadata);
        let is_saved = self.names.contains(&name);
        // Each name of a file with hard links is restored as a file of its own.
        if !is_saved || metadata.nlink() > 1 {
            let bytes_left = self.bytes_left.checked_sub(metadata.len());
            self.bytes_left = bytes_left.ok_or(io::ErrorKind::StorageFull)?;
        }
        if is_saved {
            return Ok(name);
        }

        // A crash must leave no half of a file under its name.
        let draft = self.folder.join(format!("{name}.draft"));
        let _ = fs::remove_file(&draft);
        copy_with_time(path, &draft)?;
        fs::rename(draft, self.folder.join(&name))?;
        self.names.insert(name.clone());
        Ok(name)
    }

    pub fn restore(&mut self, name: &str, path: &Path) -> io::Result<()> {
        copy_with_time(&self.folder.join(name), path)?;
        let metadata = path.symlink_metadata()?;
        // A power cut can leave a copy short.
        if !name.ends_with(&format!("-{:x}", metadata.len())) {
            return Err(io::Error::other(format!("the copy {name} is damaged")));
        }
        self.aliases.insert(identity(&metadata), name.into());
        Ok(())
    }

    pub fn keep_only(&mut self, needed: &HashSet<String>) -> io::Result<()> {
        for name in self.names.difference(needed) {
            fs::remove_file(self.folder.join(name))?;
        }
        Ok(())
    }

    /// Stores the aliases, and waits for the file system's clock to move on. Until it has, a file
    /// could be changed and keep its change time.
    pub fn close(self) -> io::Result<()> {
        fs::write(&self.aliases_file, serde_json::to_vec(&self.aliases)?)?;
        let file = File::open(&self.aliases_file)?;
        let written = file.metadata()?;
        for _ in 0..MAX_TICK_ATTEMPTS {
            sleep(TICK_INTERVAL);
            file.set_permissions(written.permissions())?;
            if identity(&file.metadata()?) != identity(&written) {
                break;
            }
        }
        Ok(())
    }
}

pub fn folder_of_copies(parent: &Path) -> PathBuf {
    parent.join("files")
}

/// Differs after any change to the file, its mode or its times. It ends with the file's size.
fn identity(metadata: &Metadata) -> String {
    format!(
        "{:x}-{:x}.{:x}-{:x}",
        metadata.ino(),
        metadata.ctime(),
        metadata.ctime_nsec(),
        metadata.len()
    )
}

/// Where the file system can, the two share their blocks.
fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}
