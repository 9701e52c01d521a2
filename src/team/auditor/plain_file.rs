//! One text file below a folder, byte for byte, and never through a link.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::Problem;
use crate::config::{draft, files};

fn locate(root: &Path, relative: &str) -> Result<PathBuf, Problem> {
    Path::new(relative)
        .components()
        .try_fold(root.to_owned(), |above, part| match part {
            Component::Normal(name) if !above.join(name).is_symlink() => Ok(above.join(name)),
            _ => Err(Problem::Link),
        })
}

pub fn text(bytes: Vec<u8>) -> Result<String, Problem> {
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| text.len() as u64 <= files::MAX_TEXT_FILE_BYTES && !text.contains('\0'));
    text.ok_or_else(not_text)
}

fn not_text() -> Problem {
    Problem::failed("it is not a UTF-8 text file of at most 256 KiB")
}

/// `None` if there is no such file.
pub fn read(root: &Path, relative: &str) -> Result<Option<String>, Problem> {
    let file = locate(root, relative)?;
    match file.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(about) if !about.is_file() || about.len() > files::MAX_TEXT_FILE_BYTES => {
            Err(not_text())
        }
        _ => text(fs::read(&file).map_err(Problem::failed)?).map(Some),
    }
}

/// Replaces the file whole or not at all, keeping its permissions. `None` removes it.
pub fn write(root: &Path, relative: &str, text: Option<&str>) -> Result<(), Problem> {
    let file = locate(root, relative)?;
    let Some(text) = text else {
        return fs::remove_file(&file).map_err(Problem::failed);
    };
    let permissions = file.metadata().map(|about| about.permissions());
    draft::replace_file(&file, text.as_bytes()).map_err(Problem::failed)?;
    if let Err(error) = permissions.map_or(Ok(()), |old| fs::set_permissions(&file, old)) {
        tracing::warn!(%error, relative, "only its owner can read the file now");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_or_path_leads_elsewhere() {
        let folder = tempfile::tempdir().unwrap();
        let (root, other) = (folder.path().join("home"), folder.path().join("other"));
        for folder in [&root, &other] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("kept"), "kept").unwrap();
        }
        symlink("kept", root.join("near")).unwrap();
        symlink(other.join("missing"), root.join("dangling")).unwrap();
        symlink(&other, root.join("folder")).unwrap();
        for path in [
            "near",
            "dangling",
            "folder/kept",
            "folder/new/file",
            "../other/kept",
            other.to_str().unwrap(),
        ] {
            assert_eq!(
                (read(&root, path), write(&root, path, Some("x"))),
                (Err(Problem::Link), Err(Problem::Link))
            );
        }
        assert_eq!(
            (other.read_dir().unwrap().count(), read(&root, "kept")),
            (1, Ok(Some("kept".into())))
        );
    }
}
