//! The untracked files that a project's `copy` names, and that every checkout gets.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::task::spawn_blocking;

use crate::config::Project;
use crate::host::git::Repository;
use crate::host::workspace::Workspace;

const MAX_COPY_BYTES: u64 = 200 << 20;
/// A larger file is no script or setting, and is copied as it is.
const MAX_TEXT_BYTES: usize = 256 << 10;
const EXECUTABLE_BITS: u32 = 0o111;

/// Copies them into `checkout`, which holds `commit`.
pub async fn copy_into(
    checkout: &Workspace,
    project: &Project,
    repository: &Repository,
    commit: &str,
) -> Result<(), String> {
    let files = list(project, repository, commit).await?;
    let source = Source {
        root: project.path.clone(),
        named: project.copy.clone(),
    };
    let checkout = checkout.clone();
    let copying = spawn_blocking(move || source.copy(&files, &checkout));
    copying.await.map_err(|error| error.to_string())?
}

/// A text that changes whenever one of them does.
pub async fn describe(project: &Project, repository: &Repository) -> Result<String, String> {
    let files = list(project, repository, "HEAD").await?;
    let root = project.path.clone();
    let describe = move || {
        let mut description = String::new();
        for file in files {
            let path = root.join(&file);
            let metadata = path.metadata().ok();
            let state = metadata.map(|metadata| (metadata.len(), metadata.modified().ok()));
            description += &format!("{file} {:?} {state:?}\n", path.read_link().ok());
        }
        description
    };
    let describing = spawn_blocking(describe);
    describing.await.map_err(|error| error.to_string())
}

async fn list(
    project: &Project,
    repository: &Repository,
    commit: &str,
) -> Result<Vec<String>, String> {
    if project.copy.is_empty() {
        return Ok(Vec::new());
    }
    let files = repository.untracked_files(&project.copy, commit).await;
    files.map_err(|error| error.to_string())
}

struct Source {
    root: PathBuf,
    named: Vec<String>,
}

impl Source {
    /// Whatever is neither a file nor a link is skipped.
    fn copy(&self, files: &[String], checkout: &Workspace) -> Result<(), String> {
        let mut bytes_left = MAX_COPY_BYTES;
        for file in files {
            let path = self.root.join(file);
            if let Ok(target) = path.read_link()
                && !self.stands_for_its_content(file)
            {
                let target = match target.strip_prefix(&self.root) {
                    Ok(inner) => checkout.root().join(inner),
                    Err(_) => target,
                };
                checkout.put_link(file.as_ref(), &target)?;
                continue;
            }
            let metadata = match path.metadata() {
                Ok(metadata) if metadata.is_file() => metadata,
                _ => continue,
            };
            if metadata.len() > bytes_left {
                return Err("the files are over 200 MiB; have `setup` fetch them".into());
            }
            bytes_left -= metadata.len();

            let bytes = std::fs::read(&path).map_err(|error| format!("{file}: {error}"))?;
            let bytes = self.with_paths_into(checkout.root(), bytes);
            checkout.put_file(file.as_ref(), &bytes, metadata.permissions().mode())?;
        }
        Ok(())
    }

    /// An editable install names the person's checkout, and must come to mean the new one.
    fn with_paths_into(&self, checkout: &Path, bytes: Vec<u8>) -> Vec<u8> {
        let root = self.root.to_string_lossy();
        let text = match str::from_utf8(&bytes) {
            Ok(text) if text.len() <= MAX_TEXT_BYTES && !text.contains('\0') => text,
            _ => return bytes,
        };
        let mut pieces = text.split(&*root);
        let mut rewritten = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let is_longer_name =
                piece.starts_with(|c: char| c.is_alphanumeric() || "._-".contains(c));
            let folder = if is_longer_name { &self.root } else { checkout };
            rewritten += &folder.to_string_lossy();
            rewritten += piece;
        }
        rewritten.into_bytes()
    }

    /// Whether a link would lead nowhere in a checkout, as one from `.env` to a file of secrets
    /// does. A link to a program stays one, since a program finds its libraries by its own path.
    fn stands_for_its_content(&self, link: &str) -> bool {
        let Ok(target) = self.root.join(link).canonicalize() else {
            return false;
        };
        let is_data = target.metadata().is_ok_and(|metadata| {
            metadata.is_file() && metadata.permissions().mode() & EXECUTABLE_BITS == 0
        });
        let is_named = self.named.iter().any(|path| Path::new(path) == link);
        (is_named && target.is_file()) || (is_data && !target.starts_with(&self.root))
    }
}
