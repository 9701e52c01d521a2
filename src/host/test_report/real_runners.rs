//! Runs each real runner on a tiny project, with and without the recorder.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::TestRecorder;
use super::tests::summarise;

struct Project(TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        for (path, text) in files {
            project.write(path, text);
        }
        project
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join("checkout").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn run(&self, command: &str) -> (Option<i32>, String) {
        let mut path = env::var("PATH").unwrap();
        if let Ok(python) = env::var("BOTFLEET_TEST_PYTHON") {
            path = format!("{}:{path}", Path::new(&python).parent().unwrap().display());
        }
        let output = Command::new("bash")
            .args(["-c", &format!("exec 2>&1; {command}")])
            .current_dir(self.0.path().join("checkout"))
            .envs([
                ("CI", "1"),
                ("NO_COLOR", "1"),
                ("TERM", "dumb"),
                ("PATH", &path),
            ])
            .envs([
                ("CARGO_TERM_COLOR", "never"),
                ("CARGO_TARGET_DIR", "target"),
            ])
            .env("XDG_CONFIG_HOME", self.0.path().join("config"))
            // Short runs of Java are quicker without its optimising compiler.
            .env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
            .env_remove("RUST_TEST_THREADS")
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8_lossy(&output.stdout).into_owned(),
        )
    }

    /// Checks the report and the exit code, and returns the output that a model would see.
    #[track_caller]
    fn check(&self, command: &str, expected: &[&str]) -> String {
        let (code, _) = self.run(command);
        let checkout = self.0.path().join("checkout");
        let folder = self.0.path().join("it's \"钩子\" $x");
        let recorder = TestRecorder::prepare(&checkout, &folder).unwrap();
        let (recorded_code, output) = self.run(&recorder.wrap(command));
        let (report, shown) = recorder.read(&output);
        assert_eq!(recorded_code, code, "{command}\n{output}");
        assert_eq!(summarise(&report), expected, "{command}\n{output}");
        shown
    }
}

fn rust_project() -> Project {
    let manifest = "[package]\nname = 'sums'\nversion = '0.1.0'\nedition = '2021'\n[workspace]";
    let library = r#"
/// ```
/// sums::add();
/// ```
pub fn add() {}
#[cfg(test)]
mod tests {
    #[test] fn passes() { print!("no line break") }
    #[test] fn fails() { println!("test ghost ... ok"); panic!() }
    #[test] #[ignore = "slow"] fn skipped() {}
    #[test] #[should_panic] fn panics() { panic!() }
    mod each { #[test] fn case_1() {} #[test] fn case_2_big() {} }
}"#;
    Project::new(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", library),
        ("tests/outer.rs", "#[test] fn works() {}"),
    ])
}

const RUST_TESTS: [&str; 6] = [
    "Passed sums: tests > each",
    "Passed sums: tests > each",
    "Failed sums: tests > fails",
    "Passed sums: tests > panics",
    "Passed sums: tests > passes",
    "Skipped sums: tests > skipped",
];

#[test]
#[ignore = "needs Cargo"]
fn libtest() {
    let project = rust_project();
    let others = ["Passed outer: works", "Passed src/lib.rs: add"];
    project.check(
        "cargo test --no-fail-fast",
        &[&others[..], &RUST_TESTS].concat(),
    );
    project.check(
        "cd src && cargo test --lib -v -- --show-output",
        &RUST_TESTS,
    );
    project.check("cargo test -q --no-fail-fast", &["6 passed, 1 failed"]);
    let uncaptured = "cargo test --lib -- --nocapture --test-threads 1 --skip fails";
    project.check(uncaptured, &[&RUST_TESTS[..2], &RUST_TESTS[3..]].concat());
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest() {
    let project = rust_project();
    let expected = [&RUST_TESTS[..], &["Passed sums::outer: works"]].concat();
    let command = "cargo nextest run --no-fail-fast";
    let shown = project.check(command, &expected);
    assert!(!shown.contains("SKIP"), "{shown}");
    project.check(&format!("{command} --no-capture"), &expected);
    project.write(
        ".config/nextest.toml",
        "[profile.default.junit]\npath = 'junit.xml'",
    );
    project.check(&format!("{command} --retries 1"), &expected);
}

const PYTEST_FILE: &str = r#"
import subprocess, sys, pytest
class TestSums:
    def test_passes(self): print("hello")
def test_fails(): assert False
@pytest.mark.skip(reason="slow")
def test_skipped(): pass
@pytest.mark.xfail
def test_known_bug(): assert False
@pytest.mark.parametrize("text", ["a b", "c::d]"])
def test_each(text): pass
def test_child(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): pass")
    subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, check=True, capture_output=True)
"#;

#[test]
#[ignore = "needs pytest and pytest-xdist, in BOTFLEET_TEST_PYTHON"]
fn pytest() {
    let project = Project::new(&[
        ("tests/test_sums.py", PYTEST_FILE),
        ("sums.py", "def add():\n    '''\n    >>> 1\n    1\n    '''"),
        ("Makefile", "test:\n\tPYTHONPATH=src pytest -q"),
    ]);
    let expected = [
        "Passed tests/test_sums.py: test_child",
        "Passed tests/test_sums.py: test_each",
        "Passed tests/test_sums.py: test_each",
        "Failed tests/test_sums.py: test_fails",
        "Skipped tests/test_sums.py: test_known_bug",
        "Skipped tests/test_sums.py: test_skipped",
        "Passed tests/test_sums.py: TestSums > test_passes",
    ];
    for command in [
        "cd tests && python -W error -m pytest -qq -p no:cacheprovider",
        "pytest -v -n 1 --junitxml out.xml && test -f out.xml",
        "PYTHONPATH=src pytest -n 1 --strict-config",
        "PYTHONPATH=src pytest -s --junitxml out.xml",
    ] {
        project.check(command, &expected);
    }
    let shown = project.check("make test", &expected);
    assert!(!shown.contains("PASSED"), "{shown}");

    project.write("tests/test_broken.py", "import missing");
    let command = "pytest --junitxml out.xml; pytest --doctest-modules sums.py";
    project.check(command, &["Passed sums.py: sums.add"]);
}

#[test]
#[ignore = "needs Python"]
fn unittest() {
    let tests = r#"
import unittest
class Sums(unittest.TestCase):
    def test_passes(self): "Has a docstring."
    def test_fails(self):
        for number in range(3):
            with self.subTest(number): self.fail()
    @unittest.skip("slow")
    def test_skipped(self): pass
if __name__ == "__main__": unittest.main()
"#;
    let project = Project::new(&[
        ("test_sums.py", tests),
        ("test_broken.py", "import missing"),
        (
            "site/sitecustomize.py",
            "import builtins; builtins.customised = True",
        ),
    ]);
    let expected = [
        "Failed test_sums.py: Sums > test_fails",
        "Passed test_sums.py: Sums > test_passes",
        "Skipped test_sums.py: Sums > test_skipped",
    ];
    project.check("python -W error -m unittest", &expected);
    project.check("python test_sums.py -v", &expected);
    project.check("PYTHONPATH=. python -m unittest", &["1 passed, 1 failed"]);
    let by_module = expected.map(|test| test.replace(".py", ""));
    let by_module = by_module.each_ref().map(String::as_str);
    project.check("PYTHONPATH=. python -m unittest -v", &by_module);
    project.check("PYTHONPATH=${PYTHONPATH:-site} python -c customised", &[]);
    project.check(
        "PYTHONPATH=$(printenv PYTHONPATH):site python -c customised",
        &[],
    );
}

fn npm_project(script: &str, imports: &str) -> Project {
    let tests = r#"
describe("sums", () => {
  test("adds two numbers", () => {});
  test("fails", () => { throw new Error("no"); });
  test.skip("skipped", () => {});
  test.todo("later");
  test.each([1, 2])("each", () => {});
});"#;
    let project = Project::new(&[
        (
            "package.json",
            &format!(r#"{{"scripts": {{"test": "{script}"}}}}"#),
        ),
        ("src/sums.test.js", &format!("{imports}{tests}")),
        ("src/broken.test.js", "syntax error"),
    ]);
    let modules = env::var("BOTFLEET_TEST_NODE_MODULES").unwrap();
    std::os::unix::fs::symlink(modules, project.0.path().join("checkout/node_modules")).unwrap();
    project
}

const NPM_TESTS: [&str; 6] = [
    "Passed src/sums.test.js: sums > adds two numbers",
    "Passed src/sums.test.js: sums > each",
    "Passed src/sums.test.js: sums > each",
    "Failed src/sums.test.js: sums > fails",
    "Skipped src/sums.test.js: sums > later",
    "Skipped src/sums.test.js: sums > skipped",
];

#[test]
#[ignore = "needs Jest, in BOTFLEET_TEST_NODE_MODULES"]
fn jest() {
    let project = npm_project("jest", "");
    project.check("npm test -- --maxWorkers 2", &NPM_TESTS);
    project.check(
        "NODE_OPTIONS=--no-warnings npm test -- -i --verbose",
        &NPM_TESTS,
    );
    project.check(
        "env -u NODE_OPTIONS npm test -- -i",
        &["3 passed, 1 failed"],
    );
}

#[test]
#[ignore = "needs Vitest, in BOTFLEET_TEST_NODE_MODULES"]
fn vitest() {
    let project = npm_project("vitest", "import { describe, test } from 'vitest';");
    project.check("npm test", &NPM_TESTS);
    project.check("env -u NODE_OPTIONS npm test", &["3 passed, 1 failed"]);
    let config = "export default { test: { reporters: ['junit'], outputFile: 'out.xml' } }";
    project.write("vitest.config.mjs", config);
    project.check("rm -f out.xml; npm test; test -f out.xml", &NPM_TESTS);
}

#[test]
#[ignore = "needs Node.js"]
fn node_test() {
    let tests = r#"
const { describe, test } = require("node:test");
describe("sums", () => {
  test("adds #1 \\ 二", () => {});
  test("fails", () => { throw new Error("\nok 9 - ghost"); });
  test("skipped", { skip: true }, () => {});
  for (const _ of [1, 2]) test("each", () => {});
});"#;
    let project = Project::new(&[("sums.test.js", tests), ("broken.test.js", "syntax error")]);
    let expected = [
        "Passed sums.test.js: sums > adds #1 \\ 二",
        "Passed sums.test.js: sums > each",
        "Passed sums.test.js: sums > each",
        "Failed sums.test.js: sums > fails",
        "Skipped sums.test.js: sums > skipped",
    ];
    let without_files = expected.map(|test| test.replace("sums.test.js", ""));
    let without_files = without_files.each_ref().map(String::as_str);
    for reporter in ["tap", "spec"] {
        let node = format!("node --test-reporter {reporter}");
        project.check(&format!("{node} --test"), &expected);
        project.check(&format!("{node} sums.test.js"), &without_files);
        project.check(
            &format!("env -u NODE_OPTIONS {node} --test"),
            &without_files,
        );
    }
    project.check("node --test --test-reporter dot", &expected);
    project.check("node --test --test-reporter junit >out.xml", &expected);
}

#[test]
#[ignore = "needs Go"]
fn go_test() {
    let tests = r#"package sums
import "testing"
func TestPasses(t *testing.T) { t.Log("chatter") }
func TestFails(t *testing.T) { t.Error("the reason") }
func TestSkipped(t *testing.T) { t.Skip() }
func TestEach(t *testing.T) {
    for range []int{1, 2} { t.Run("one", func(t *testing.T) { t.Parallel() }) }
}"#;
    let tagged = "//go:build extra\npackage sums\nimport \"testing\"\nfunc TestTag(*testing.T) {}";
    let project = Project::new(&[
        ("go.mod", "module sums\ngo 1.18"),
        ("sums_test.go", tests),
        ("tag_test.go", tagged),
    ]);
    let expected = [
        "Passed sums: TestEach",
        "Failed sums: TestFails",
        "Passed sums: TestPasses",
        "Skipped sums: TestSkipped",
        "Passed sums: TestEach > one",
        "Passed sums: TestEach > one",
    ];
    let shown = project.check("go vet . && go build ./... && go test ./...", &expected);
    let start = "--- FAIL: TestFails";
    assert!(
        shown.contains(start) && shown.contains("the reason"),
        "{shown}"
    );
    assert!(
        !shown.contains("chatter") && !shown.contains("==="),
        "{shown}"
    );
    project.check("go test -json ./...", &expected);
    project.check("go test -v", &expected);
    // The second run is cached.
    project.check(
        "go test -run Passes .; go test -run Passes .",
        &[expected[2]; 2],
    );
    project.run("go env -w GOFLAGS=-tags=extra");
    project.check("go test -run Tag .", &["Passed sums: TestTag"]);

    project.write("sums_test.go", "package sums\nsyntax error");
    project.check("go test ./...", &[]);
}

fn java_project(build_file: &str, build: &str) -> Project {
    let tests = r#"
import org.junit.*;
import org.junit.runners.Parameterized;
@org.junit.runner.RunWith(Parameterized.class)
public class SumsTest {
    @Parameterized.Parameters public static Object[] numbers() { return new Object[] {1}; }
    @Parameterized.Parameter public int number;
    @Test public void passes() {}
    @Test public void fails() { Assert.fail(); }
    @Test @Ignore public void skipped() {}
}"#;
    Project::new(&[(build_file, build), ("src/test/java/SumsTest.java", tests)])
}

const JAVA_TESTS: [&str; 3] = [
    "Failed SumsTest: fails",
    "Passed SumsTest: passes",
    "Skipped SumsTest: skipped",
];

#[test]
#[ignore = "needs Gradle and Debian's junit4"]
fn gradle() {
    let build = "plugins { id 'java' }
        dependencies {
            testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')
        }
        test { ignoreFailures = true }";
    let project = java_project("build.gradle", build);
    // The run without the recorder leaves the task up to date.
    project.check(
        "gradle --offline --no-daemon -g ../gradle -q test",
        &JAVA_TESTS,
    );
}

#[test]
#[ignore = "needs Maven, and Debian's junit4, libsurefire-java and libmaven-compiler-plugin-java"]
fn maven() {
    let pom = "<project><modelVersion>4.0.0</modelVersion>
        <groupId>sums</groupId><artifactId>sums</artifactId><version>1</version>
        <properties>
            <maven.compiler.source>11</maven.compiler.source>
            <maven.compiler.target>11</maven.compiler.target>
        </properties>
        <dependencies><dependency>
            <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
        </dependency></dependencies></project>";
    let project = java_project("pom.xml", pom);
    project.run("cp -rL /usr/share/maven-repo ../repository");
    let command = "plugin() {
            version=$(ls ../repository/org/apache/maven/plugins/maven-$1-plugin | head -1)
            echo org.apache.maven.plugins:maven-$1-plugin:$version:$2
        }
        goals=\"$(plugin compiler testCompile) $(plugin surefire test)\"
        mvn -o -q -Dmaven.repo.local=../repository $goals";
    project.check(command, &JAVA_TESTS);
    project.check("test -f target/surefire-reports/TEST-SumsTest.xml", &[]);
}
