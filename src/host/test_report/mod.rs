//! Learns which tests a shell command ran, with no configuration.
//!
//! There are three sources: hooks that Python and Node load, what runners print, and JUnit XML
//! files. Nothing that is added to the command may change whether it passes, so where a hook is in
//! doubt it stays out, and the tests are only counted.

mod files;
mod hooks;
mod junit;
mod merge;
mod printed;
mod report;

#[cfg(test)]
mod real_runners;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

pub use report::{TestOutcome, TestReport, TestResult};

/// Records the tests of one command.
pub struct TestRecorder {
    checkout: Dir,
    /// Without links, as runners report it.
    checkout_path: PathBuf,
    folder: Dir,
    folder_path: PathBuf,
    /// What the project's scripts say about the variables that we set.
    scripts: String,
    before: junit::Snapshot,
}

impl TestRecorder {
    /// Empties or creates `folder`, and puts the hooks there. It must be absolute and outside the
    /// checkout, and the command must be able to read and write it at the same path. Blocks.
    pub fn prepare(checkout: &Path, folder: &Path) -> io::Result<Self> {
        let checkout_path = checkout.canonicalize()?;
        let checkout = Dir::open_ambient_dir(checkout, cap_std::ambient_authority())?;
        let found = files::find(&checkout, |name| {
            junit::is_xml(name) || hooks::is_script(name)
        });
        let (reports, scripts): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|path| junit::is_xml(&path.to_string_lossy()));
        Ok(Self {
            folder: hooks::install(folder)?,
            folder_path: folder.to_owned(),
            scripts: hooks::read_scripts(&checkout, &scripts),
            before: junit::Snapshot::take(&checkout, reports),
            checkout,
            checkout_path,
        })
    }

    /// The command for `bash -c` or `sh -c`. Its line numbers stay the same.
    pub fn wrap(&self, command: &str) -> String {
        let scripts = format!("{}{command}", self.scripts);
        let prefix = hooks::prefix(&self.folder_path, &scripts);
        format!("{prefix}; {command}")
    }

    /// Takes the command's stdout and stderr, without colours. Returns its tests in order of their
    /// names, and the output without the lines that our options added. Blocks.
    pub fn read(self, output: &str) -> (TestReport, String) {
        let recorded = hooks::read_runs(&self.folder, &self.checkout_path);
        let (printed, output) = printed::read(output);
        let files = self.before.read_new(&self.checkout);
        (merge::merge(recorded, printed, files), output)
    }
}
