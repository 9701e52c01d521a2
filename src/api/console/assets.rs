//! Serves the console's HTML, styles, scripts and images, which are embedded in the binary.

use axum::http::{Uri, header};
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};

use super::ApiError;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub(super) async fn serve(uri: Uri) -> Result<impl IntoResponse, ApiError> {
    let name = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let content_type = content_type(name).ok_or_else(ApiError::not_found)?;
    let file = FILES.get_file(name).ok_or_else(ApiError::not_found)?;
    Ok(([(header::CONTENT_TYPE, content_type)], file.contents()))
}

/// `None` for a kind of file that is not served.
fn content_type(name: &str) -> Option<&'static str> {
    match name.rsplit('.').next()? {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    use super::*;
    use crate::config::files::{CARDS, PLAYBOOKS, PROFILES};

    fn embedded_files(folder: &Dir) -> BTreeSet<PathBuf> {
        let mut paths: BTreeSet<_> = folder.files().map(|file| file.path().into()).collect();
        paths.extend(folder.dirs().flat_map(embedded_files));
        paths
    }

    fn files_on_disk(root: &Path, folder: &Path) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::new();
        for entry in root.join(folder).read_dir().unwrap() {
            let path = folder.join(entry.unwrap().file_name());
            if root.join(&path).is_dir() {
                paths.extend(files_on_disk(root, &path));
            } else {
                paths.insert(path);
            }
        }
        paths
    }

    /// Cargo rebuilds when an embedded file changes, but not when one is added.
    #[test]
    fn embedded_folders_have_the_same_files_as_the_disk() {
        for (name, folder, source_file) in [
            ("profiles", &PROFILES, "src/config/files.rs"),
            ("playbooks", &PLAYBOOKS, "src/config/files.rs"),
            ("cards", &CARDS, "src/config/files.rs"),
            ("console", &FILES, file!()),
        ] {
            let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
            let on_disk = files_on_disk(&root, Path::new(""));
            let embedded = embedded_files(folder);
            // Editors and file managers leave hidden files behind.
            let differing: Vec<_> = on_disk
                .symmetric_difference(&embedded)
                .filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'))
                .collect();
            assert!(
                differing.is_empty(),
                "the embedded copy of {name}/ is stale in {differing:?}; run `touch {source_file}`"
            );
        }
    }
}
