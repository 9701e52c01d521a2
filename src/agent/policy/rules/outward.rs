//! Recognises "outward" commands: those that push, publish, deploy, open a remote shell or gain
//! privileges.

use std::collections::HashSet;

use super::word::{self, ShellWord};

/// Programs that are outward whatever their arguments.
const OUTWARD_PROGRAMS: &str =
    "sudo doas su pkexec ssh scp sftp mosh telnet rsh ansible ansible-playbook gh-pages";

/// Programs, and their subcommands that act outside.
const OUTWARD_SUBCOMMANDS: &[(&str, &str)] = &[
    (
        "git",
        "push, send-email, send-pack, subtree push, lfs push, svn dcommit",
    ),
    ("hg", "push"),
    ("svn", "commit, ci"),
    (
        "gh",
        "pr create, pr merge, pr close, release create, release upload, release delete, repo \
         create, repo delete",
    ),
    ("gh", "workflow run, secret set, gist create"),
    ("glab", "mr create, mr merge, release create"),
    ("cargo", "publish, yank, owner"),
    (
        "npm pnpm yarn bun lerna",
        "publish, unpublish, deprecate, npm publish, run deploy, run publish, run release",
    ),
    ("yarn", "deploy"),
    ("twine", "upload"),
    ("uv poetry flit hatch pdm maturin deno", "publish"),
    ("gem nuget", "push"),
    ("dotnet", "nuget push"),
    (
        "mvn mvnw gradle gradlew make just",
        "deploy, publish, clean deploy, clean publish",
    ),
    ("goreleaser", "release"),
    (
        "docker podman buildah",
        "push, image push, compose push, manifest push, stack deploy",
    ),
    (
        "kubectl oc",
        "apply, create, delete, replace, patch, edit, scale, set, exec, cp, run, drain",
    ),
    ("kubectl oc", "rollout restart, rollout undo"),
    (
        "helm",
        "install, upgrade, uninstall, delete, rollback, push",
    ),
    ("terraform tofu terragrunt", "apply, destroy, import"),
    ("pulumi", "up, destroy"),
    (
        "cdk sam serverless sls firebase netlify fly flyctl wrangler vercel",
        "deploy, destroy, publish, pages deploy",
    ),
    (
        "aws",
        "deploy, s3 cp, s3 sync, s3 mv, s3 rm, cloudformation deploy, lambda update-function-code",
    ),
    (
        "gcloud",
        "app deploy, run deploy, functions deploy, compute ssh",
    ),
    ("az", "webapp deploy, webapp up, deployment group create"),
];

/// The outward subcommands of the program `name`.
fn subcommands_of(name: &str) -> impl Iterator<Item = &'static str> {
    let rows = OUTWARD_SUBCOMMANDS
        .iter()
        .filter(move |(programs, _)| programs.split(' ').any(|program| program == name));
    rows.flat_map(|(_, subcommands)| subcommands.split(", "))
}

pub fn is_outward(words: &[ShellWord]) -> bool {
    let Some((program, arguments)) = words.split_first() else {
        return false;
    };
    let has_option = |option: &str| arguments.iter().any(|word| word.text == option);
    let starts_at = |start: usize, subcommand: &str| {
        let mut operands = arguments[start..].iter().filter(|word| !word.is_option());
        subcommand
            .split(' ')
            .all(|expected| operands.next().is_some_and(|word| word.text == expected))
    };

    match program.program() {
        "rsync" => arguments
            .iter()
            .any(|word| !word.is_option() && word.text.contains(':')),
        "docker" if has_option("--push") => true,
        "vercel" if arguments.is_empty() || has_option("--prod") => true,
        name if OUTWARD_PROGRAMS.split(' ').any(|outward| outward == name) => true,
        name => {
            let starts = word::subcommand_positions(arguments);
            subcommands_of(name)
                .any(|subcommand| starts.iter().any(|start| starts_at(*start, subcommand)))
        }
    }
}

/// Whether the program has outward subcommands, and its subcommand is only known at run time.
pub fn has_dynamic_subcommand(words: &[ShellWord]) -> bool {
    let Some((program, arguments)) = words.split_first() else {
        return false;
    };
    if subcommands_of(program.program()).next().is_none() {
        return false;
    }
    match word::subcommand_positions(arguments).last() {
        Some(&start) => arguments[start].is_computed || arguments[start].has_glob,
        None => true,
    }
}

/// Whether an outward command could be put together from these words.
pub fn can_be_made_of(words: &HashSet<String>) -> bool {
    let is_present = |subcommand: &str| subcommand.split(' ').all(|word| words.contains(word));
    OUTWARD_PROGRAMS
        .split(' ')
        .any(|program| words.contains(program))
        || OUTWARD_SUBCOMMANDS.iter().any(|(programs, subcommands)| {
            programs.split(' ').any(|program| words.contains(program))
                && subcommands.split(", ").any(is_present)
        })
}
