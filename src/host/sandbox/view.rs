//! Which paths a command sees. The deepest layer above a path decides, and what has none is hidden.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Where two name the same path, the later one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read,
    Hidden,
    /// Readable because a rule lends it.
    Lent,
    Write,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub path: PathBuf,
    pub access: Access,
    /// For a hidden folder: the copy whose files are shown in its place.
    pub stand_in: Option<PathBuf>,
}

#[derive(Default)]
pub struct View {
    /// By real path.
    access: BTreeMap<PathBuf, Access>,
    /// The names that led to real paths through links.
    names: BTreeMap<PathBuf, PathBuf>,
    stand_ins: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    /// Paths that do not exist are left out.
    pub fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>, access: Access) {
        for path in paths {
            let path = path.as_ref();
            let Ok(real) = path.canonicalize() else {
                continue;
            };
            let plain =
                path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
            if real != path && plain && access != Access::Hidden {
                self.names.insert(path.components().collect(), real.clone());
            }
            self.add_resolved(real, access);
        }
    }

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

    /// Parents first, and only those that change something.
    pub fn layers(&self) -> Vec<Layer> {
        let mut layers: Vec<Layer> = Vec::new();
        for (path, &access) in &self.access {
            let needless = match (access_at(&layers, path), access) {
                (Access::Write, Access::Read | Access::Lent) | (Access::Lent, Access::Hidden) => {
                    true
                }
                (above, access) => above == access,
            };
            let stand_in = if access == Access::Hidden {
                self.stand_ins.get(path).cloned()
            } else {
                None
            };
            if !needless || stand_in.is_some() {
                layers.push(Layer {
                    path: path.clone(),
                    access,
                    stand_in,
                });
            }
        }
        layers
    }

    /// The links that a fresh root needs, such as `/bin` for `/usr/bin`: each name with its target.
    pub fn links(&self) -> Vec<(&Path, &Path)> {
        let layers = self.layers();
        let mut links: Vec<(&Path, &Path)> = Vec::new();
        for (name, target) in &self.names {
            let is_hidden = access_at(&layers, name) == Access::Hidden && !self.stands_in_for(name);
            if is_hidden && !links.iter().any(|(link, _)| name.starts_with(link)) {
                links.push((name, target));
            }
        }
        links
    }

    fn stands_in_for(&self, name: &Path) -> bool {
        let has_it = |(hidden, copy): (&PathBuf, &PathBuf)| {
            name.strip_prefix(hidden)
                .is_ok_and(|inner| inner.ancestors().any(|part| copy.join(part).is_symlink()))
        };
        self.stand_ins.iter().any(has_it)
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
        let mut view = View::default();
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
        given
            .into_iter()
            .for_each(|(path, access)| view.add_resolved(path.into(), access));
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
