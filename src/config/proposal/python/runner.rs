//! Chooses between pytest and unittest.

use crate::config::proposal::commands::quote;
use crate::config::proposal::folder::Folder;

const MAX_FILES_READ: usize = 50;
const PYTEST_FILES: [&str; 4] = [
    "pytest.ini",
    "pytest.toml",
    "conftest.py",
    "tests/conftest.py",
];
const SETTINGS_FILES: [&str; 5] = [
    "Pipfile",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "tox.ini",
];

/// What runs a project's tests.
#[derive(PartialEq)]
pub enum Runner {
    Pytest,
    /// With the arguments that find the tests.
    Unittest(String),
    Django,
}

impl Runner {
    /// `None` if the project has no tests. `requirements` is the text of its requirements files.
    pub fn of(folder: &Folder, requirements: &str) -> Option<Self> {
        let names_pytest = |name: &&str| folder.read(name).contains("pytest");
        if requirements.contains("pytest")
            || PYTEST_FILES.iter().any(|name| folder.has(name))
            || SETTINGS_FILES.iter().any(names_pytest)
        {
            return Some(Self::Pytest);
        }
        if folder.read("manage.py").contains("django") {
            return Some(Self::Django);
        }

        let mut tests = folder.files();
        tests.retain(|name| is_test_file(name));
        tests.truncate(MAX_FILES_READ);
        if tests.is_empty() {
            return None;
        }
        // unittest passes over what it does not understand, and pytest runs both kinds.
        Some(unittest_arguments(folder, &tests).map_or(Self::Pytest, Self::Unittest))
    }

    /// As a module, a runner can import from the project's folder.
    pub fn command(&self) -> String {
        match self {
            Self::Pytest => "python -m pytest".into(),
            Self::Unittest(arguments) => format!("python -m unittest{arguments}"),
            Self::Django => "python manage.py test".into(),
        }
    }
}

pub fn is_test_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    ["test.py", "tests.py"].contains(&name)
        || (name.starts_with("test_") && name.ends_with(".py"))
        || name.ends_with("_test.py")
}

/// The arguments with which unittest runs all of `tests`, if there are any such.
fn unittest_arguments(folder: &Folder, tests: &[String]) -> Option<String> {
    let mut parents = Vec::new();
    for path in tests {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let text = folder.read(path);
        let is_for_pytest = text.contains("pytest") || text.contains("\ndef test_");
        if !name.starts_with("test") || !text.contains("TestCase") || is_for_pytest {
            return None;
        }
        parents.push(parent);
    }

    // Discovery enters only packages.
    let is_discovered = |parent: &&str| {
        let mut path = String::new();
        parent.split_terminator('/').all(|name| {
            path += &format!("{name}/");
            folder.has(&format!("{path}__init__.py"))
        })
    };
    if parents.iter().all(is_discovered) {
        return Some(String::new());
    }
    parents.dedup();
    match parents.as_slice() {
        [only] => Some(format!(" discover -s {}", quote(only))),
        _ => None,
    }
}
