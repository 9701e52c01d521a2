//! Describes which paths a command sees, as layers. The deepest layer that contains a path decides
//! its access, and a path in no layer is hidden.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What a command may do with a path. If a path is given two of these, the one that is listed later
/// here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read,
    Hidden,
    /// Readable because a rule lends it.
    Lent,
    Write,
}

/// The access to a path, and to everything below it that no deeper layer covers.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub path: PathBuf,
    pub access: Access,
    /// For a hidden folder: the copy whose files are shown in its place.
    pub stand_in: Option<PathBuf>,
}

/// Collects the access to paths, in any order, and turns it into [`Layer`]s.
#[derive(Clone, Default)]
pub struct FileView {
    /// By canonical path.
    access: BTreeMap<PathBuf, Access>,
    /// Each path that was given through a link, with its canonical path.
    aliases: BTreeMap<PathBuf, PathBuf>,
    /// Each hidden folder that has a stand-in, with that stand-in.
    stand_ins: BTreeMap<PathBuf, PathBuf>,
}

impl FileView {
    /// Paths that do not exist are left out.
    pub fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>, access: Access) {
        for path in paths {
            let path = path.as_ref();
            let Ok(real) = path.canonicalize() else {
                continue;
            };
            let is_normal =
                path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
            if real != path && is_normal && access != Access::Hidden {
                self.aliases
                    .insert(path.components().collect(), real.clone());
            }
            self.add_resolved(real, access);
        }
    }

    /// For a path that is canonical already. It need not exist yet.
    pub fn add_resolved(&mut self, path: PathBuf, access: Access) {
        self.access
            .entry(path)
            .and_modify(|known| *known = access.max(*known))
            .or_insert(access);
    }

    /// Shows the files of `copy` in the place of a hidden folder's.
    pub fn add_stand_in(&mut self, hidden: &Path, copy: &Path) {
        if let (Ok(hidden), Ok(copy)) = (hidden.canonicalize(), copy.canonicalize()) {
            self.stand_ins.insert(hidden, copy);
        }
    }

    /// Parents come first. A path that would change nothing gets no layer.
    pub fn layers(&self) -> Vec<Layer> {
        let mut layers: Vec<Layer> = Vec::new();
        for (path, &access) in &self.access {
            let is_redundant = match (access_at(&layers, path), access) {
                // What is in a writable folder stays writable, and what is lent is lent whole.
                (Access::Write, Access::Read | Access::Lent) | (Access::Lent, Access::Hidden) => {
                    true
                }
                (inherited, access) => inherited == access,
            };
            let stand_in = if access == Access::Hidden {
                self.stand_ins.get(path).cloned()
            } else {
                None
            };
            if !is_redundant || stand_in.is_some() {
                layers.push(Layer {
                    path: path.clone(),
                    access,
                    stand_in,
                });
            }
        }
        layers
    }

    /// Whether a command can read this canonical path.
    pub fn shows(&self, path: &Path) -> bool {
        access_at(&self.layers(), path) != Access::Hidden
    }

    /// Whether this canonical path is hidden on purpose, and not just because nothing shows it.
    pub fn withholds(&self, path: &Path) -> bool {
        self.access
            .iter()
            .any(|(hidden, access)| *access == Access::Hidden && path.starts_with(hidden))
    }

    /// The links that a fresh root needs, such as `/bin` for `/usr/bin`: each name with its target.
    pub fn links(&self) -> Vec<(&Path, &Path)> {
        let layers = self.layers();
        let mut links: Vec<(&Path, &Path)> = Vec::new();
        for (name, target) in &self.aliases {
            let is_hidden =
                access_at(&layers, name) == Access::Hidden && !self.is_link_in_stand_in(name);
            if is_hidden && !links.iter().any(|(link, _)| name.starts_with(link)) {
                links.push((name, target));
            }
        }
        links
    }

    /// Whether a stand-in has a link of its own at `name` or above it.
    fn is_link_in_stand_in(&self, name: &Path) -> bool {
        self.stand_ins.iter().any(|(hidden, copy)| {
            name.strip_prefix(hidden)
                .is_ok_and(|inner| inner.ancestors().any(|part| copy.join(part).is_symlink()))
        })
    }
}

fn access_at(layers: &[Layer], path: &Path) -> Access {
    layers
        .iter()
        .rfind(|layer| path.starts_with(&layer.path))
        .map_or(Access::Hidden, |layer| layer.access)
}

#[cfg(test)]
mod tests {
    use super::Access::*;
    use super::*;

    #[test]
    fn a_home_in_a_project_is_hidden_and_the_workspace_in_it_is_not() {
        let mut view = FileView::default();
        let given = [
            ("/p/home/work", Write),
            ("/p/home/work/venv", Read),
            ("/p/home", Hidden),
            ("/p/home", Read),
            ("/p", Read),
            ("/p/src", Read),
            ("/p/key", Lent),
            ("/p/key", Hidden),
            ("/unseen/anyway", Hidden),
        ];
        for (path, access) in given {
            view.add_resolved(path.into(), access);
        }
        let expected = [
            ("/p", Read),
            ("/p/home", Hidden),
            ("/p/home/work", Write),
            ("/p/key", Lent),
        ];
        assert_eq!(
            view.layers(),
            expected.map(|(path, access)| Layer {
                path: path.into(),
                access,
                stand_in: None
            })
        );
    }
}
