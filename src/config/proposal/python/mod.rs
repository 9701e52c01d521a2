//! Proposes commands for uv, Poetry, Pipenv and pip. Each puts the environment in `.venv`.

mod manifest;
mod requirements;
mod runner;

use self::manifest::{BuildOutput, MANIFESTS, Manifest, Optional};
use self::runner::Runner;
use super::commands::{Proposal, quote, when_changed};
use super::folder::Folder;

const RECORD: &str = ".venv/installed-from";
const SAVED_VERSION_FILE: &str = ".venv/version-file";
const PIP_INSTALL: &str = ".venv/bin/pip install";

/// What is known of a project before its installer is chosen.
struct Project<'a> {
    folder: &'a Folder,
    manifest: Manifest,
    runner: Option<Runner>,
    requirements: Vec<String>,
    has_program: &'a dyn Fn(&str) -> bool,
}

pub fn propose(folder: &Folder, has_program: &dyn Fn(&str) -> bool) -> Option<Proposal> {
    let manifest = Manifest::read(folder);
    let requirements = requirements::find(folder);
    let runner = Runner::of(folder, &text_of(folder, &requirements));
    let is_declared = manifest.is_package() || !requirements.is_empty() || folder.has("Pipfile");
    // A stray test script must not displace a makefile's rule.
    if !is_declared && (runner.is_none() || !has_tests_near_top(folder)) {
        return None;
    }
    let project = Project {
        folder,
        manifest,
        runner,
        requirements,
        has_program,
    };

    let is_poetry = project.manifest.pyproject["tool"]["poetry"]["dependencies"].is_object();
    let (setup, root) = if let Some(root) = uv_root(folder) {
        (project.with_uv(&root), root)
    } else if folder.has("poetry.lock") || is_poetry {
        (project.with_poetry(), folder.clone())
    } else if folder.has("Pipfile.lock") {
        (project.with_pipenv(), folder.clone())
    } else {
        (project.with_pip(), folder.clone())
    };

    let mut proposal = Proposal::default();
    // Activating also puts the project's own programs on the PATH, for tests that call them.
    let activate = format!(". {}", root.path_to(".venv/bin/activate"));
    if let Some(runner) = &project.runner {
        proposal
            .verify
            .push(format!("{activate} && {}", runner.command()));
    }
    proposal.setup = setup;
    proposal.keep.push(".venv".into());
    Some(proposal)
}

impl Project<'_> {
    fn with_uv(&self, root: &Folder) -> Vec<String> {
        let mut options = String::from("--locked");
        if is_uv_workspace(root) {
            // A member's tests often need what the root or a sibling lists.
            options += " --all-packages";
        }
        match self.manifest.for_tests() {
            Some((Optional::Extra(name), _)) => options += &format!(" --extra {}", quote(&name)),
            Some((Optional::Group(name), _)) => options += &format!(" --group {}", quote(&name)),
            _ => {}
        }
        // uv does not notice that a build's output has gone, or that its sources have changed.
        let is_built = self.manifest.build_output() != BuildOutput::Nothing;
        if is_built && let Some(name) = self.manifest.name() {
            options += &format!(" --reinstall-package {}", quote(name));
        }

        let (mut steps, uv) = self.tool("uv");
        let is_installed = steps.is_empty();
        steps.push(format!("{uv} sync {options}"));
        if self.lacks_pytest(&root.read("uv.lock")) {
            steps.push(format!("{uv} pip install pytest"));
        }
        if is_installed {
            return steps;
        }
        let mut inputs = vec!["pyproject.toml".to_owned(), root.path_to("uv.lock")];
        if !root.is_project() {
            inputs.push(root.path_to("pyproject.toml"));
        }
        steps.insert(0, format!("rm -rf {}", root.path_to(".venv")));
        self.unless_unchanged(root, &inputs, steps)
    }

    fn with_poetry(&self) -> Vec<String> {
        let (mut steps, poetry) = self.tool("poetry");
        let mut install = format!("{poetry} install");
        let groups = &self.manifest.pyproject["tool"]["poetry"]["group"];
        let (optional, dependencies) = self.manifest.for_tests().unzip();
        match optional {
            Some(Optional::Extra(name)) => install += &format!(" --extras {}", quote(&name)),
            Some(Optional::PoetryGroup(name) | Optional::Group(name))
                if groups[&name]["optional"] == true =>
            {
                install += &format!(" --with {}", quote(&name));
            }
            _ => {}
        }
        // The option that removes packages differs between Poetry's versions.
        steps.extend(["rm -rf .venv".to_owned(), install]);
        let declared = self.manifest.required() + &dependencies.unwrap_or_default();
        if self.lacks_pytest(&declared) {
            steps.push(format!("{PIP_INSTALL} pytest"));
        }
        let inputs = self.existing(&["pyproject.toml", "poetry.lock"]);
        self.unless_unchanged(self.folder, &inputs, steps)
    }

    fn with_pipenv(&self) -> Vec<String> {
        let (mut steps, pipenv) = self.tool("pipenv");
        steps.extend(["rm -rf .venv".to_owned(), format!("{pipenv} sync --dev")]);
        if self.lacks_pytest(&self.folder.read("Pipfile.lock")) {
            steps.push(format!("{PIP_INSTALL} pytest"));
        }
        self.unless_unchanged(self.folder, &["Pipfile.lock".into()], steps)
    }

    fn with_pip(&self) -> Vec<String> {
        let mut create = String::from("python3 -m venv --clear .venv");
        let mut arguments = Vec::new();
        let mut declared = self.manifest.required() + &text_of(self.folder, &self.requirements);
        let mut package = String::from(".");
        if let Some((optional, dependencies)) = self.manifest.for_tests() {
            match optional {
                Optional::Extra(name) => package = format!(".[{name}]"),
                Optional::Group(name) => {
                    // The pip that comes with Python may be older than groups.
                    create += " --upgrade-deps";
                    arguments.push(format!("--group {}", quote(&name)));
                }
                Optional::PoetryGroup(_) => return self.with_poetry(),
            }
            declared += &dependencies;
        }
        if self.manifest.is_package() {
            arguments.push(format!("-e {}", quote(&package)));
        }
        for file in &self.requirements {
            arguments.push(format!("-r {}", quote(file)));
        }
        if self.lacks_pytest(&declared) {
            arguments.push("pytest".into());
        }

        let mut steps = vec![create];
        if !arguments.is_empty() {
            steps.push(format!("{PIP_INSTALL} {}", arguments.join(" ")));
        }
        let mut inputs = self.existing(&MANIFESTS);
        for file in requirements::with_included(self.folder, &self.requirements) {
            inputs.push(quote(&file));
        }
        if inputs.is_empty() {
            return vec![format!("test -d .venv || {{ {}; }}", steps.join(" && "))];
        }
        if self.manifest.build_output() == BuildOutput::Unknown {
            let rebuild = format!("{PIP_INSTALL} --no-deps -e .");
            return vec![when_changed(&inputs, RECORD, &steps), rebuild];
        }
        self.unless_unchanged(self.folder, &inputs, steps)
    }

    /// The commands that run `steps` when an input has changed, or every time if they build.
    fn unless_unchanged(
        &self,
        root: &Folder,
        inputs: &[String],
        mut steps: Vec<String>,
    ) -> Vec<String> {
        let record = root.path_to(RECORD);
        match self.manifest.build_output() {
            BuildOutput::Unknown => vec![steps.join(" && ")],
            BuildOutput::VersionFile(file) if !self.folder.has(&file) => {
                let file = quote(&file);
                let saved = root.path_to(SAVED_VERSION_FILE);
                steps.push(format!("cp {file} {saved}"));
                vec![
                    when_changed(inputs, &record, &steps),
                    format!("cp {saved} {file}"),
                ]
            }
            _ => vec![when_changed(inputs, &record, &steps)],
        }
    }

    /// The steps that install a tool for the length of one command if the machine lacks it, and the
    /// way to call it. Plain pip would disregard the tool's lock file.
    fn tool(&self, name: &str) -> (Vec<String>, String) {
        if (self.has_program)(name) || !(self.has_program)("python3") {
            return (Vec::new(), name.into());
        }
        let steps = vec![
            "tool=$(mktemp -d)".to_owned(),
            "python3 -m venv $tool".to_owned(),
            format!("$tool/bin/pip install -q {name}"),
        ];
        (steps, format!("$tool/bin/{name}"))
    }

    /// A plugin of pytest brings pytest with it.
    fn lacks_pytest(&self, declared: &str) -> bool {
        self.runner == Some(Runner::Pytest) && !declared.contains("pytest")
    }

    fn existing(&self, names: &[&str]) -> Vec<String> {
        let names = names.iter().filter(|name| self.folder.has(name));
        names.map(|name| name.to_string()).collect()
    }
}

/// The folder with uv's lock file: the project's own, or that of the workspace around it.
fn uv_root(folder: &Folder) -> Option<Folder> {
    let root = folder.find_upwards(|folder| folder.has("uv.lock"))?;
    let is_member = folder.has("pyproject.toml") && is_uv_workspace(&root);
    (root.is_project() || is_member).then_some(root)
}

fn is_uv_workspace(folder: &Folder) -> bool {
    folder.read_toml("pyproject.toml")["tool"]["uv"]["workspace"].is_object()
}

fn text_of(folder: &Folder, requirements: &[String]) -> String {
    let files = requirements::with_included(folder, requirements);
    files.iter().map(|file| folder.read(file)).collect()
}

fn has_tests_near_top(folder: &Folder) -> bool {
    folder.files().iter().any(|path| {
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        ["", "test", "tests"].contains(&parent) && runner::is_test_file(path)
    })
}
