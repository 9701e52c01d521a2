//! Tells the files that tools write from those that people write.
//!
//! Only a file's name and the base's attributes count. A comment or an attribute that arrives with
//! a change could hide that change from its reviewer.

use std::collections::HashSet;

use crate::host::git::command::push_nul_terminated;
use crate::host::git::{Error, Repository, Result};

/// The names of lock files, after the manifest that they follow.
const LOCK_FILES: [(&str, &str); 19] = [
    (
        "package.json",
        "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb",
    ),
    ("deno.json", "deno.lock"),
    ("Cargo.toml", "Cargo.lock"),
    ("pyproject.toml", "uv.lock poetry.lock pdm.lock pylock.toml"),
    ("pixi.toml", "pixi.lock"),
    ("Pipfile", "Pipfile.lock"),
    ("go.mod", "go.sum go.work.sum"),
    ("composer.json", "composer.lock"),
    ("Gemfile", "Gemfile.lock"),
    ("build.gradle", "gradle.lockfile"),
    ("build.gradle.kts", "gradle.lockfile"),
    ("flake.nix", "flake.lock"),
    ("mix.exs", "mix.lock"),
    ("pubspec.yaml", "pubspec.lock"),
    ("Podfile", "Podfile.lock"),
    ("Package.swift", "Package.resolved"),
    ("Directory.Packages.props", "packages.lock.json"),
    ("MODULE.bazel", "MODULE.bazel.lock"),
    ("main.tf", ".terraform.lock.hcl"),
];
const GENERATED_ENDINGS: &str = ".min.js .min.mjs .min.css .js.map .mjs.map .cjs.map .css.map \
                                 .ts.map .pb.go .pb.gw.go .pb.cc .pb.h .pb.swift .pb.dart _pb2.py \
                                 _pb2.pyi _pb2_grpc.py _pb.js _pb.d.ts .g.dart .freezed.dart";
const ATTRIBUTE: &str = "linguist-generated";

/// The names of the manifests that the lock file at `path` follows. Empty for any other file.
pub fn manifests_of(path: &str) -> Vec<&'static str> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let mut manifests = Vec::new();
    for (manifest, locks) in LOCK_FILES {
        if locks.split(' ').any(|lock| lock == name) {
            manifests.push(manifest);
        }
    }
    manifests
}

pub fn is_manifest_or_lock(name: &str) -> bool {
    LOCK_FILES.iter().any(|(manifest, _)| *manifest == name) || !manifests_of(name).is_empty()
}

pub fn has_generated_name(path: &str) -> bool {
    let mut endings = GENERATED_ENDINGS.split(' ');
    endings.any(|ending| path.ends_with(ending)) || !manifests_of(path).is_empty()
}

impl Repository {
    /// Those of `paths` that the attributes in `base` call generated.
    pub(super) async fn marked_as_generated(
        &self,
        base: &str,
        paths: &[&str],
    ) -> Result<HashSet<String>> {
        let attribute_files = ":(glob)**/.gitattributes";
        let search = self.git(["grep", "-q", "-F", ATTRIBUTE, base, "--", attribute_files]);
        if search.output().await?.exit_code != Some(0) {
            return Ok(HashSet::new());
        }

        // Before version 2.40, git reads a commit's attributes only through an index.
        let folder = tempfile::tempdir().map_err(|error| Error::Failed(error.to_string()))?;
        let index = [("GIT_INDEX_FILE", folder.path().join("index"))];
        let read_tree = self.guard(self.git(["read-tree", base])).await?;
        let read_tree = read_tree.setting("core.splitIndex", "false");
        read_tree.envs(index.clone()).run().await?;

        let mut input = Vec::new();
        for path in paths {
            push_nul_terminated(&mut input, path.as_bytes());
        }
        let check = self.git(["check-attr", "--cached", "-z", "--stdin", ATTRIBUTE]);
        let listing = check.envs(index).input(input).run().await?;

        let fields: Vec<_> = listing.split('\0').collect();
        let mut marked = HashSet::new();
        for [path, _, value] in fields.as_chunks().0 {
            if matches!(*value, "set" | "true") {
                marked.insert((*path).to_owned());
            }
        }
        Ok(marked)
    }
}
