//! Proposes commands for Maven and Gradle.
//!
//! Both take seconds to start, and both fetch and compile what a test lacks. So `setup` only fills
//! the cache of a checkout that has never been built, and `verify` is not offline.

use super::commands::{Proposal, quote};
use super::folder::Folder;

const GRADLE_SETTINGS: [&str; 2] = ["settings.gradle", "settings.gradle.kts"];
const GRADLE_FILES: [&str; 4] = [
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];

pub fn propose_maven(folder: &Folder) -> Option<Proposal> {
    if !folder.has("pom.xml") {
        return None;
    }
    let mut maven = wrapper_or(folder, "mvnw", "mvn") + " -B";
    // A module may need its siblings, which only a build from the root finds.
    let root = reactor_root(folder);
    if !root.is_project() {
        let module = quote(&folder.path_from(&root));
        maven += &format!(" -f {} -pl {module} -am", root.path_to("pom.xml"));
    }
    let setup = format!("test -d target || {maven} -q test-compile");
    let verify = format!("{maven} test");
    Some(Proposal::new(&[&setup], &[&verify], &[]))
}

/// The outermost project that has `module` among its modules, or among theirs.
fn reactor_root(module: &Folder) -> Folder {
    let mut root = module.clone();
    let mut next = module.parent();
    while let Some(folder) = next {
        let entry = format!("<module>{}</module>", root.path_from(&folder));
        next = folder.parent();
        if folder.read("pom.xml").contains(&entry) {
            root = folder;
        }
    }
    root
}

pub fn propose_gradle(folder: &Folder) -> Option<Proposal> {
    if !GRADLE_FILES.iter().any(|name| folder.has(name)) {
        return None;
    }
    let gradle = wrapper_or(folder, "gradlew", "gradle");
    // Android's plugin has no task `testClasses`.
    let is_android = GRADLE_FILES
        .iter()
        .any(|name| folder.read(name).contains("android"));
    let task = if is_android { "help" } else { "testClasses" };
    let has_settings = |folder: &Folder| GRADLE_SETTINGS.iter().any(|name| folder.has(name));
    let root = folder.find_upwards(has_settings);
    let state = root.as_ref().unwrap_or(folder).path_to(".gradle");
    let setup = format!("test -d {state} || {gradle} {task}");
    let verify = format!("{gradle} test");
    Some(Proposal::new(&[&setup], &[&verify], &[".gradle", "build"]))
}

/// How to call the repository's own wrapper script, or else the installed program.
fn wrapper_or(folder: &Folder, wrapper: &str, program: &str) -> String {
    let Some(owner) = folder.find_upwards(|folder| folder.has(wrapper)) else {
        return program.into();
    };
    let path = owner.path_to(wrapper);
    if !owner.is_executable(wrapper) {
        // It was committed on Windows.
        format!("bash {path}")
    } else if owner.is_project() {
        format!("./{path}")
    } else {
        path
    }
}
