//! Reads what a Python project declares: whether it is a package, what its tests need, and what
//! building it writes.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::config::proposal::folder::Folder;

/// The names of extras, groups and requirements files for tests, with the narrowest first.
pub const TEST_NAMES: [&str; 6] = ["test", "tests", "testing", "dev", "develop", "development"];
pub const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
/// Words in a manifest which show that a build compiles or generates files.
const BUILD_SIGNS: [&str; 9] = [
    "ext_modules",
    "ext-modules",
    "cffi_modules",
    "cmdclass",
    "setuptools-rust",
    "setuptools_rust",
    "maturin",
    "mesonpy",
    "scikit_build",
];
/// Where plugins are told to write the version that they take from git.
const VERSION_FILE_KEYS: [&str; 4] = [
    "/tool/hatch/build/hooks/vcs/version-file",
    "/tool/setuptools_scm/version_file",
    "/tool/setuptools_scm/write_to",
    "/tool/versioningit/write/file",
];

/// A key with a list, as in `setup.py` and `setup.cfg`.
static LISTED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)(?:^|[\s{(,])["']?([\w-]+)["']?\s*[:=]"#).expect("it is a constant")
});

/// A project's `pyproject.toml`, `setup.py` and `setup.cfg`.
pub struct Manifest {
    pub pyproject: Value,
    /// The text of `setup.py` and `setup.cfg`.
    legacy: String,
    has_setup_script: bool,
}

/// An extra or a dependency group.
#[derive(PartialEq)]
pub enum Optional {
    Extra(String),
    Group(String),
    PoetryGroup(String),
}

/// What an editable install writes outside the environment, and a clean checkout so lacks.
#[derive(PartialEq)]
pub enum BuildOutput {
    Nothing,
    VersionFile(String),
    Unknown,
}

impl Manifest {
    pub fn read(folder: &Folder) -> Self {
        Self {
            pyproject: folder.read_toml("pyproject.toml"),
            legacy: folder.read("setup.py") + "\n" + &folder.read("setup.cfg"),
            has_setup_script: folder.has("setup.py"),
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.pyproject["project"]["name"].as_str()
    }

    /// A `pyproject.toml` may hold nothing but the settings of tools.
    pub fn is_package(&self) -> bool {
        self.has_setup_script
            || self.pyproject["project"].is_object()
            || self.pyproject["build-system"].is_object()
            || self.pyproject["tool"]["poetry"].is_object()
    }

    /// The dependencies that are always installed, as text to search.
    pub fn required(&self) -> String {
        let poetry = &self.pyproject["tool"]["poetry"];
        let lists = [
            &self.pyproject["project"]["dependencies"],
            &poetry["dependencies"],
            &poetry["dev-dependencies"],
        ];
        lists.map(Value::to_string).concat()
    }

    /// The extra or group that the tests need, with its dependencies as text to search. One that
    /// has pytest wins, and then the one with the narrowest name.
    pub fn for_tests(&self) -> Option<(Optional, String)> {
        let mut candidates = self.optionals();
        let rank = |optional: &Optional| {
            let (Optional::Extra(name) | Optional::Group(name) | Optional::PoetryGroup(name)) =
                optional;
            TEST_NAMES.iter().position(|known| known == name)
        };
        candidates.retain(|(optional, text)| text.contains("pytest") || rank(optional).is_some());
        candidates.into_iter().min_by_key(|(optional, text)| {
            (
                !text.contains("pytest"),
                rank(optional).unwrap_or(usize::MAX),
            )
        })
    }

    fn optionals(&self) -> Vec<(Optional, String)> {
        let mut found = Vec::new();
        let mut add = |table: &Value, kind: fn(String) -> Optional| {
            for (name, dependencies) in table.as_object().into_iter().flatten() {
                found.push((kind(name.clone()), dependencies.to_string()));
            }
        };
        add(&self.pyproject["dependency-groups"], Optional::Group);
        add(
            &self.pyproject["project"]["optional-dependencies"],
            Optional::Extra,
        );
        let poetry = &self.pyproject["tool"]["poetry"];
        add(&poetry["group"], Optional::PoetryGroup);
        add(&poetry["extras"], Optional::Extra);

        // A script cannot be read exactly. pip only warns of an extra that does not exist.
        let (_, extras) = self.legacy.split_once("extras_require").unwrap_or_default();
        for key in LISTED_KEY.captures_iter(extras) {
            if TEST_NAMES.contains(&&key[1]) {
                found.push((Optional::Extra(key[1].into()), String::new()));
            }
        }
        found
    }

    pub fn build_output(&self) -> BuildOutput {
        let tools = &self.pyproject["tool"];
        let hatch = &tools["hatch"]["build"];
        let is_version_hook = |name: &String| name == "vcs";
        let has_hook = [&hatch["hooks"], &hatch["targets"]["wheel"]["hooks"]]
            .into_iter()
            .filter_map(Value::as_object)
            .any(|hooks| !hooks.keys().all(is_version_hook));
        let has_script = !tools["poetry"]["build"].is_null();
        let settings = format!(
            "{} {} {}",
            self.pyproject["build-system"], tools["setuptools"], self.legacy
        );
        let has_sign = BUILD_SIGNS.iter().any(|sign| settings.contains(sign));
        if has_hook || has_script || has_sign || self.legacy.contains("write_to") {
            return BuildOutput::Unknown;
        }

        let version_file = VERSION_FILE_KEYS
            .iter()
            .find_map(|key| self.pyproject.pointer(key)?.as_str());
        match version_file {
            Some(file) => BuildOutput::VersionFile(file.into()),
            None => BuildOutput::Nothing,
        }
    }
}
