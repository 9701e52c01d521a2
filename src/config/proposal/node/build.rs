//! Tells whether a Node project's tests run code that must be built first.

use std::path::Path;

use serde_json::Value;

use crate::config::proposal::folder::Folder;

const MAX_FILES_READ: usize = 200;
const OUTPUT_FOLDERS: [&str; 4] = ["dist", "build", "lib", "out"];
const SCRIPT_EXTENSIONS: [&str; 8] = ["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"];
/// The ways in which a test imports the package's own entry point.
const OWN_ENTRY_IMPORTS: [&str; 4] = ["..", "../", "../..", "../../"];

/// Whether the tests in `package` use the result of its script `build`, and do not run it.
pub fn tests_need_own_build(package: &Folder, manifest: &Value) -> bool {
    let script = |name: &str| manifest["scripts"][name].as_str().unwrap_or_default();
    let is_built_anyway = ["test", "pretest", "prepare", "postinstall"]
        .into_iter()
        .any(|name| runs_build(script(name), script("build")));
    if script("build").is_empty() || is_built_anyway {
        return false;
    }

    let mut signs = Vec::new();
    for output in OUTPUT_FOLDERS {
        if package.has_folder(output) {
            continue;
        }
        let mut words = script("test").split([' ', '\'', '"', '=']);
        if words.any(|word| Path::new(word.trim_start_matches("./")).starts_with(output)) {
            return true;
        }
        signs.extend(["/", "'", "\""].map(|end| format!("./{output}{end}")));
    }
    if lacks_entry_point(package, "", manifest) {
        for import in OWN_ENTRY_IMPORTS
            .into_iter()
            .chain(manifest["name"].as_str())
        {
            for start in ["from ", "require(", "import("] {
                signs.push(format!("{start}'{import}'"));
                signs.push(format!("{start}\"{import}\""));
            }
        }
    }

    let files = package.files();
    let tests = files.iter().filter(|name| is_test_file(name));
    tests.take(MAX_FILES_READ).any(|name| {
        let text = package.read(name);
        signs.iter().any(|sign| text.contains(sign))
    })
}

/// Whether one member of the workspace at `root` depends on another that must be built.
pub fn members_need_build(root: &Folder) -> bool {
    let files = root.files();
    let members = files
        .iter()
        .filter_map(|name| name.strip_suffix("/package.json"));
    let mut needed = Vec::new();
    let mut unbuilt = Vec::new();
    for member in members.take(MAX_FILES_READ) {
        let manifest = root.read_json(&format!("{member}/package.json"));
        needed.extend(dependencies(&manifest));
        if manifest["scripts"]["build"].is_string()
            && lacks_entry_point(root, &format!("{member}/"), &manifest)
        {
            unbuilt.extend(manifest["name"].as_str().map(String::from));
        }
    }
    unbuilt.iter().any(|name| needed.contains(name))
}

pub fn dependencies(manifest: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for key in ["dependencies", "devDependencies", "optionalDependencies"] {
        if let Some(packages) = manifest[key].as_object() {
            names.extend(packages.keys().cloned());
        }
    }
    names
}

fn runs_build(script: &str, build_script: &str) -> bool {
    script.contains(build_script) || script.split(' ').any(|word| word == "build")
}

/// Whether importing the package leads to a file that the repository does not have. `prefix` leads
/// from `folder` to the package.
fn lacks_entry_point(folder: &Folder, prefix: &str, manifest: &Value) -> bool {
    // Conditions nest, and any of their files will do.
    let mut exported = &manifest["exports"];
    while let Some(first) = exported.as_object().and_then(|map| map.values().next()) {
        exported = first;
    }
    let Some(entry) = exported.as_str().or(manifest["main"].as_str()) else {
        return false;
    };
    let entry = format!("{prefix}{}", entry.trim_start_matches("./"));
    !folder.has(&entry) && !folder.has(&format!("{entry}.js")) && !folder.has_folder(&entry)
}

fn is_test_file(name: &str) -> bool {
    let extension = name.rsplit('.').next().unwrap_or_default();
    SCRIPT_EXTENSIONS.contains(&extension) && (name.contains("test") || name.contains("spec"))
}
