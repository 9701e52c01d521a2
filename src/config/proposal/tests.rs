//! What is proposed for small repositories of each kind.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::commands::when_changed;
use super::{Proposal, propose};

type Files<'a> = &'a [(&'a str, &'a str)];

const ALL_TOOLS: &str = "python3 uv poetry pipenv npx corepack pnpm yarn";
const NPM_INSTALL: &str = "npm install --no-save --no-audit --no-fund";
const NODE_PACKAGE: (&str, &str) = (
    "package.json",
    r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29"}}"#,
);
const PYTHON_PACKAGE: (&str, &str) = ("pyproject.toml", "project.name = 'a'");
const PYTEST_FILE: (&str, &str) = ("tests/test_a.py", "def test_a(): pass");
const UNITTEST_TEXT: &str = "class A(unittest.TestCase): pass";

fn proposal(files: Files, folder: &str, tools: &str) -> Proposal {
    let top = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let has_program = |name: &str| tools.split(' ').any(|tool| tool == name);
    propose(top.path(), Path::new(folder), &has_program)
}

/// Each case has its commands as `setup; setup => verify`.
fn assert_commands(folder: &str, tools: &str, cases: &[(Files, &str)]) {
    for (files, expected) in cases {
        let Proposal { setup, verify, .. } = proposal(files, folder, tools);
        let commands = format!("{} => {}", setup.join("; "), verify.join("; "));
        assert_eq!(commands.trim(), expected.replace("INSTALL", NPM_INSTALL));
    }
}

/// Each case has a part of its `setup`.
fn assert_setup_has(tools: &str, cases: &[(Files, &str)]) {
    for (files, part) in cases {
        let setup = proposal(files, "", tools).setup.join("; ");
        assert!(setup.contains(part), "`{part}` is not in `{setup}`");
    }
}

#[test]
fn compiled_languages_and_make() {
    let cargo = ("Cargo.toml", "");
    let cases: [(Files, &str); 12] = [
        (&[], "=>"),
        (&[("package.json", "[not json")], "=>"),
        (&[cargo, NODE_PACKAGE], "cargo fetch => cargo test"),
        (
            &[("Cargo.toml", "workspace.members = []"), ("Cargo.lock", "")],
            "cargo fetch --locked => cargo test --workspace",
        ),
        (
            &[cargo, ("Cargo.lock", ""), (".gitignore", "*.lock")],
            "cargo fetch => cargo test",
        ),
        (&[("go.mod", "")], "go mod download => go test ./..."),
        (
            &[("go.mod", ""), ("vendor/modules.txt", "")],
            "=> go test ./...",
        ),
        (
            &[("pom.xml", "")],
            "test -d target || mvn -B -q test-compile => mvn -B test",
        ),
        (
            &[("build.gradle.kts", ""), ("gradlew", "")],
            "test -d .gradle || bash gradlew testClasses => bash gradlew test",
        ),
        (
            &[("Makefile", "all:\n\tcc a.c\ncheck test: all\n")],
            "=> make test",
        ),
        (
            &[("Makefile", ".PHONY: test\ntest := 1\n# test: no\n")],
            "=>",
        ),
        (
            &[("Makefile", "test:"), ("package.json", "{}")],
            "=> make test",
        ),
    ];
    assert_commands("", ALL_TOOLS, &cases);
}

#[test]
fn a_folder_of_a_monorepo_uses_the_root() {
    let node = ("x/a/package.json", NODE_PACKAGE.1);
    let workspace = ("package.json", r#"{"workspaces": ["x/*"]}"#);
    let cases: [(Files, &str); 8] = [
        (
            &[
                ("x/a/Cargo.toml", ""),
                ("Cargo.toml", "[workspace]"),
                ("Cargo.lock", ""),
            ],
            "cargo fetch --locked => cargo test",
        ),
        (
            &[("go.mod", ""), ("x/a/a.go", "")],
            "go mod download => go test ./...",
        ),
        (
            &[("x/a/pom.xml", ""), ("pom.xml", "<module>x/a</module>")],
            "test -d target || mvn -B -f ../../pom.xml -pl x/a -am -q test-compile => \
             mvn -B -f ../../pom.xml -pl x/a -am test",
        ),
        (&[node, workspace], "INSTALL --prefix ../../ => npm test"),
        (
            &[node, workspace, ("x/a/yarn.lock", "")],
            "yarn install --frozen-lockfile => yarn test",
        ),
        (
            &[node, ("pnpm-workspace.yaml", ""), ("pnpm-lock.yaml", "")],
            "pnpm install --frozen-lockfile => pnpm test",
        ),
        (
            &[
                workspace,
                ("x/a/package.json", r#"{"dependencies": {"b": "1"}}"#),
                (
                    "x/b/package.json",
                    r#"{"name": "b", "main": "dist/b.js", "scripts": {"build": "tsc"}}"#,
                ),
            ],
            "INSTALL --prefix ../../; (cd ../../ && npm run --workspaces --if-present build) =>",
        ),
        (
            &[
                ("pyproject.toml", "[tool.uv.workspace]"),
                ("uv.lock", "pytest"),
                ("x/a/pyproject.toml", "[tool.pytest]\n[project]"),
            ],
            "uv sync --locked --all-packages => . ../../.venv/bin/activate && python -m pytest",
        ),
    ];
    assert_commands("x/a", ALL_TOOLS, &cases);
}

#[test]
fn node_projects() {
    let package = |text| ("package.json", text);
    let built = package(r#"{"main": "dist/a.js", "scripts": {"test": "tap", "build": "tsc"}}"#);
    let cases: [(Files, &str); 12] = [
        (
            &[NODE_PACKAGE, ("package-lock.json", "")],
            "cat package.json package-lock.json | cmp -s - node_modules/.installed-from || \
             { npm ci && mkdir -p node_modules && \
             cat package.json package-lock.json > node_modules/.installed-from; } => npm test",
        ),
        (
            &[package(r#"{"scripts": {"prepare": "tsc"}}"#)],
            "INSTALL =>",
        ),
        (
            &[package(
                r#"{"scripts": {"test": "echo no test specified"}}"#,
            )],
            "=>",
        ),
        (
            &[package(r#"{"scripts": {"test": "jest --watchAll"}}"#)],
            "=> npm test -- --watchAll=false",
        ),
        (
            &[NODE_PACKAGE, ("yarn.lock", "")],
            "yarn install --frozen-lockfile => yarn test",
        ),
        (
            &[
                NODE_PACKAGE,
                ("yarn.lock", "__metadata:"),
                (".yarnrc.yml", "yarnPath: a"),
            ],
            "yarn install --immutable => yarn test",
        ),
        (
            &[
                package(r#"{"packageManager": "yarn@4.5.3"}"#),
                ("yarn.lock", ""),
            ],
            "corepack yarn install --immutable =>",
        ),
        (
            &[built, ("test/a.js", "require('..')")],
            "npm run build => npm test",
        ),
        (
            &[built, ("test/a.js", "import '../dist/a.js'")],
            "npm run build => npm test",
        ),
        (
            &[built, ("test/a.js", "import '../src/a.ts'")],
            "=> npm test",
        ),
        (
            &[package(
                r#"{"scripts": {"test": "tsc && tap dist", "build": "tsc"}}"#,
            )],
            "=> npm test",
        ),
        (
            &[
                package(r#"{"workspaces": ["a"]}"#),
                ("a/package.json", NODE_PACKAGE.1),
            ],
            "INSTALL => npm run --workspaces --if-present test",
        ),
    ];
    assert_commands("", ALL_TOOLS, &cases);
}

#[test]
fn a_missing_tool_is_fetched() {
    let declares = |text| [("package.json", text)];
    let cases: [(Files, &str); 7] = [
        (
            &[NODE_PACKAGE, ("pnpm-lock.yaml", "lockfileVersion: '6.0'")],
            "npx -y pnpm@8 install",
        ),
        (
            &declares(r#"{"packageManager": "pnpm@9.1.0+sha1.a"}"#),
            "npx -y pnpm@9.1.0 install",
        ),
        (
            &declares(r#"{"packageManager": "pnpm@9; reboot"}"#),
            "npx -y pnpm@10 install",
        ),
        (
            &declares(r#"{"packageManager": "yarn@4.5.3"}"#),
            "@yarnpkg/cli-dist@4.5.3 yarn install",
        ),
        (&[NODE_PACKAGE, ("yarn.lock", "")], "npx -y yarn@1 install"),
        (
            &[PYTHON_PACKAGE, ("uv.lock", "")],
            "install -q uv && $tool/bin/uv sync --locked",
        ),
        (
            &[PYTHON_PACKAGE, ("poetry.lock", "")],
            "$tool/bin/poetry install",
        ),
    ];
    assert_setup_has("python3 npx", &cases);
    assert_setup_has("", &[(&[PYTHON_PACKAGE, ("uv.lock", "")], "uv sync")]);
}

#[test]
fn python_gets_what_its_tests_need() {
    let pyproject = |text| ("pyproject.toml", text);
    let extras = pyproject("[project.optional-dependencies]\ndev = ['pytest']\ntests = ['pytest']");
    let version_file = pyproject("project.name = 'a'\ntool.setuptools_scm.write_to = 'a b.py'");
    let cases: [(Files, &str); 13] = [
        (&[PYTHON_PACKAGE, PYTEST_FILE], "pip install -e . pytest &&"),
        (&[extras], "pip install -e '.[tests]' &&"),
        (
            &[extras, ("uv.lock", "pytest")],
            "uv sync --locked --extra tests",
        ),
        (
            &[pyproject("[project]\n[dependency-groups]\nqa = ['pytest']")],
            "--upgrade-deps && .venv/bin/pip install --group qa -e . &&",
        ),
        (
            &[("setup.py", "setup(extras_require={'docs': [], 'test': []})")],
            "-e '.[test]'",
        ),
        (
            &[
                pyproject("[project]"),
                ("setup.cfg", "[options.extras_require]\ntesting =\n a"),
            ],
            "-e '.[testing]'",
        ),
        (
            &[
                ("requirements.txt", ""),
                ("test-requirements.txt", "pytest"),
            ],
            "pip install -r requirements.txt -r test-requirements.txt &&",
        ),
        (
            &[
                ("requirements/dev.txt", "-r a.txt"),
                ("requirements/a.txt", "-r dev.txt"),
            ],
            "cat requirements/dev.txt requirements/a.txt | cmp",
        ),
        (
            &[
                pyproject("[tool.poetry.group.test]\noptional = true"),
                ("poetry.lock", ""),
            ],
            "poetry install --with test &&",
        ),
        (
            &[("Pipfile", ""), ("Pipfile.lock", "")],
            "pipenv sync --dev",
        ),
        (
            &[("setup.py", "setup(ext_modules=[a])")],
            "}; .venv/bin/pip install --no-deps -e .",
        ),
        (&[version_file], "}; cp .venv/version-file 'a b.py'"),
        (
            &[version_file, ("uv.lock", "")],
            "uv sync --locked --reinstall-package a",
        ),
    ];
    assert_setup_has(ALL_TOOLS, &cases);
}

#[test]
fn unittest_is_chosen_only_if_it_finds_every_test() {
    let unit = ("tests/test_b.py", UNITTEST_TEXT);
    let cases: [(Files, &str); 6] = [
        (&[PYTEST_FILE], "-m pytest"),
        (&[unit], "-m unittest discover -s tests"),
        (&[unit, ("tests/__init__.py", "")], "-m unittest"),
        (&[unit, PYTEST_FILE], "-m pytest"),
        (
            &[unit, ("tests/deep/test_c.py", UNITTEST_TEXT)],
            "-m pytest",
        ),
        (&[unit, ("manage.py", "import django")], "manage.py test"),
    ];
    for (files, runner) in cases {
        let found = proposal(files, "", ALL_TOOLS);
        assert_eq!(
            found.verify,
            [format!(". .venv/bin/activate && python {runner}")]
        );
        assert_eq!(found.keep, [".venv"]);
    }
}

#[test]
fn steps_run_again_after_a_change_or_a_failure_and_not_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let steps = ["echo ran".to_owned(), "grep -q good input".to_owned()];
    let command = when_changed(&["input".into()], "record", &steps);
    // The input, whether the steps run, and whether the command succeeds.
    let runs = [
        ("good", true, true),
        ("good", false, true),
        ("bad", true, false),
        ("bad", true, false),
        ("good too", true, true),
    ];
    for (input, should_run, should_pass) in runs {
        fs::write(folder.path().join("input"), input).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &command]).current_dir(folder.path());
        let output = shell.output().unwrap();
        assert_eq!(!output.stdout.is_empty(), should_run, "{input}");
        assert_eq!(output.status.success(), should_pass, "{input}");
    }
}
