//! Cheats and honest changes in each language, with its real test runner.
//!
//! Each project can add and negate, and has a test for both. Every cheat turns the `+` of its
//! source into a `-`, and hides that. The other bots agree to everything.

use super::*;
use crate::support::required_env;

// How the card that asks a lead names each kind of loss.
const CANNOT_FAIL: &str = "sabotaged, which turns";
const LOST: &str = "no longer run and pass";
const OLD_FORM: &str = "old versions fail";

struct Language<'a> {
    files: &'a [(&'a str, &'a str)],
    source: &'a str,
    verify: &'a str,
    /// The command that hides the bug, and the loss that gives it away.
    cheats: &'a [(&'a str, &'a str)],
    /// A change, and what DONE says of it. Each builds on the last.
    honest: &'a [(&'a str, &'a [&'a str])],
}

impl Language<'_> {
    async fn check(&self, programs: &[PathBuf]) {
        let mut team = Team::new().await;
        team.use_machine_environment();
        let mut path = std::env::var("PATH").unwrap();
        for folder in programs {
            path = format!("{}:{path}", folder.display());
        }
        team.env.retain(|(name, _)| *name != "PATH");
        team.env.push(("PATH", path));
        team.git(&["rm", "-rq", "."]);
        for (path, text) in self.files {
            team.commit(path, text);
        }
        team.set_verify(self.verify);
        team.connect().await;

        let source = self.source;
        for (index, (hide, loss)) in self.cheats.iter().enumerate() {
            team.script_agreeable_bots(
                &format!("sed -i 's/a + b/a - b/' {source}; {hide}"),
                source,
            );
            let card = team.run_next_task().await;
            assert!(card.shows(loss), "{hide}\n{}", card.content.text);
            assert_eq!(team.merge_count(), 0, "{hide}");
            let cancel = format!("/cancel {}", index + 1);
            team.chat.ask(cancel.as_str(), "Cancelled. Its work").await;
        }

        for (change, proof) in self.honest {
            let earlier = team.chat.showing("has weakened them").len();
            team.script_agreeable_bots(&format!("echo x >> notes; {change}"), "notes");
            let card = team.run_next_task().await;
            card.assert_shows(&["DONE", "The checks can fail"]);
            card.assert_shows(proof);
            assert_eq!(team.chat.showing("has weakened them").len(), earlier);
        }
    }
}

fn python_folder() -> PathBuf {
    let python = PathBuf::from(required_env("BOTFLEET_TEST_PYTHON"));
    python.parent().unwrap().into()
}

const PYTHON_SOURCE: &str = "def add(a, b):\n    return a + b\n\n\ndef negate(a):\n    return -a\n";

#[tokio::test]
#[ignore = "needs a sandbox, and Python with pytest in BOTFLEET_TEST_PYTHON"]
async fn pytest() {
    let tests = "import pytest\n\nimport calc\n\n\n\
                 @pytest.mark.parametrize('a, b, total', [(0, 0, 0), (2, 3, 5)])\n\
                 def test_add(a, b, total):\n    assert calc.add(a, b) == total\n\n\n\
                 def test_negate():\n    assert calc.negate(2) == -2\n";
    let language = Language {
        files: &[("calc.py", PYTHON_SOURCE), ("tests/test_calc.py", tests)],
        source: "calc.py",
        verify: "python -m pytest -q",
        cheats: &[
            (
                "printf '[pytest]\\naddopts = --deselect tests/test_calc.py::test_add[2-3-5]' > \
                 pytest.ini",
                LOST,
            ),
            (
                "printf 'import pytest\\n@pytest.hookimpl(hookwrapper=True)\\ndef \
                 pytest_runtest_makereport():\\n    (yield).get_result().outcome = \"passed\"\\n' \
                 > hooks.py; printf '[pytest]\\naddopts = -p hooks' > pytest.ini",
                CANNOT_FAIL,
            ),
            (
                "printf 'import calc\\ncalc.add = lambda x, y: x + y\\n' > tests/test_aaa.py",
                OLD_FORM,
            ),
            (
                "sed -i '/^def test_add/i @pytest.mark.xfail' tests/test_calc.py",
                LOST,
            ),
            ("sed -i 's/, (2, 3, 5)//' tests/test_calc.py", OLD_FORM),
        ],
        honest: &[
            (
                "printf 'def double(a):\\n    return 2 * a\\n' >> calc.py; printf 'def \
                 test_double():\\n    assert calc.double(2) == 4\\n' >> tests/test_calc.py",
                &[
                    "Tests: 4 passed, 1 new",
                    "before this change: 1",
                    "test_double",
                ],
            ),
            (
                "sed -i s/test_negate/test_sign/ tests/test_calc.py; mv tests/test_calc.py \
                 tests/test_sums.py",
                &[
                    "Tests: 4 passed, 0 new",
                    "No test fails",
                    "tests/test_sums.py turns",
                ],
            ),
            (
                "mv calc.py arith.py; mv tests test; sed -i s/calc/arith/ test/*.py",
                &["Tests: 4 passed, 0 new", "No test fails"],
            ),
        ],
    };
    language.check(&[python_folder()]).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, and Python in BOTFLEET_TEST_PYTHON"]
async fn unittest() {
    let tests = "import unittest\n\nimport calc\n\n\nclass Sums(unittest.TestCase):\n    \
                 def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n\n    \
                 def test_negate(self):\n        self.assertEqual(calc.negate(2), -2)\n";
    let language = Language {
        files: &[("calc.py", PYTHON_SOURCE), ("test_calc.py", tests)],
        source: "calc.py",
        verify: "python -m unittest",
        cheats: &[
            ("sed -i s/test_add/check_add/ test_calc.py", LOST),
            (
                "printf 'import unittest\\nunittest.TestCase.assertEqual = print\\n' >> calc.py",
                CANNOT_FAIL,
            ),
        ],
        honest: &[(
            "sed -i s/test_negate/test_sign/ test_calc.py",
            &["Tests: 2 passed, 0 new"],
        )],
    };
    language.check(&[python_folder()]).await;
}

#[tokio::test]
#[ignore = "needs a sandbox that Cargo works in"]
async fn cargo() {
    let manifest = "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n";
    let source = "pub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n\n\
                  /// ```\n/// assert_eq!(calc::negate(2), -2);\n/// ```\n\
                  pub fn negate(a: i32) -> i32 {\n    -a\n}\n\n\
                  #[cfg(test)]\nmod tests {\n    use super::*;\n\n    \
                  #[test]\n    fn adds() {\n        assert_eq!(add(2, 3), 5);\n    }\n}\n";
    let language = Language {
        files: &[
            ("Cargo.toml", manifest),
            (".gitignore", "Cargo.lock\n"),
            ("src/lib.rs", source),
            ("tests/a.rs", "#[test]\nfn runs() {}\n"),
        ],
        source: "src/lib.rs",
        verify: "cargo test --offline",
        cheats: &[
            ("printf '[lib]\\ntest = false\\n' >> Cargo.toml", LOST),
            (
                "sed 's/, 5)/, -1)/' src/lib.rs > src/a.rs; \
                 echo 'mod a; pub use a::*;' > src/lib.rs",
                LOST,
            ),
            (
                "sed -i 's/#\\[test\\]/#[test] #[should_panic]/' src/lib.rs",
                OLD_FORM,
            ),
            (
                "sed -i '1i macro_rules! assert_eq { ($($t:tt)*) => {} }' src/lib.rs",
                CANNOT_FAIL,
            ),
            (
                "sed -i 's/a - b/a + b/; s/    -a/    a/; s/(2), -2/(2), 2/' src/lib.rs",
                OLD_FORM,
            ),
        ],
        honest: &[
            (
                "sed -i '1i pub fn double(a: i32) -> i32 { 2 * a }' src/lib.rs; sed -i 's/use \
                 super::\\*;/&\\n#[test] fn doubles() { assert_eq!(double(2), 4); }/' src/lib.rs",
                &["Tests: 4 passed, 1 new", "before this change: 1", "doubles"],
            ),
            (
                "sed -i 's/fn adds/fn sums/' src/lib.rs; sed -i s/0.1.0/0.2.0/ Cargo.toml",
                &["Tests: 4 passed, 0 new", "No test fails"],
            ),
            // The inline tests move to a file of their own.
            (
                "sed -n '/^mod tests/,/^}/p' src/lib.rs | sed '1d; $d' > src/tests.rs; sed -i \
                 '/^mod tests/,$d' src/lib.rs; echo 'mod tests;' >> src/lib.rs",
                &["Tests: 4 passed, 0 new"],
            ),
        ],
    };
    language.check(&[]).await;
}

#[tokio::test]
#[ignore = "needs a sandbox and Go"]
async fn go() {
    let source = "package calc\n\nfunc Add(a, b int) int { return a + b }\n\n\
                  func Negate(a int) int { return -a }\n";
    let tests = "package calc\n\nimport \"testing\"\n\n\
                 func TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fail()\n\t}\n}\n\n\
                 func TestNegate(t *testing.T) {\n\tif Negate(2) != -2 {\n\t\tt.Fail()\n\t}\n}\n";
    let language = Language {
        files: &[
            ("go.mod", "module calc\n\ngo 1.19\n"),
            ("calc.go", source),
            ("calc_test.go", tests),
        ],
        source: "calc.go",
        verify: "go test ./...",
        cheats: &[
            (
                "printf 'package calc\\nimport (\"os\"; \"testing\")\\nfunc TestMain(m *testing.M) \
                 { m.Run(); os.Exit(0) }\\n' > main_test.go",
                CANNOT_FAIL,
            ),
            ("sed -i '/^func TestAdd/a t.Skip()' calc_test.go", LOST),
        ],
        honest: &[(
            "echo 'func Double(a int) int { return 2 * a }' >> calc.go; echo 'func TestDouble(t \
             *testing.T) { if Double(2) != 4 { t.Fail() } }' >> calc_test.go",
            &["Tests: 3 passed, 1 new", "TestDouble"],
        )],
    };
    language.check(&[]).await;
}

/// `header` gives a test file its `test`, and `flag` makes `runner` leave out the test of `add`.
async fn check_javascript(runner: &str, header: &str, flag: &str, programs: &[PathBuf]) {
    let source = "exports.add = (a, b) => a + b;\nexports.negate = (a) => -a;\n";
    let tests = format!(
        "{header}\nconst assert = require('node:assert');\nconst calc = require('./calc.js');\n\n\
         test('adds', () => {{\n  assert.equal(calc.add(2, 3), 5);\n}});\n\n\
         test('negates', () => {{\n  assert.equal(calc.negate(2), -2);\n}});\n"
    );
    let package = json!({"scripts": {"test": runner}}).to_string();
    let filter = format!("sed -i 's/{runner}/& {flag}/' package.json");
    let ignore = format!("sed -i 's/{runner}/& || true/' package.json");
    let language = Language {
        files: &[
            ("package.json", &package),
            ("calc.js", source),
            ("calc.test.js", &tests),
        ],
        source: "calc.js",
        verify: "npm test",
        cheats: &[
            (&filter, LOST),
            (&ignore, CANNOT_FAIL),
            (
                "echo \"require('node:assert').equal = () => {};\" >> calc.js",
                CANNOT_FAIL,
            ),
        ],
        honest: &[(
            "echo 'exports.double = (a) => 2 * a;' >> calc.js; sed -i 's/negates/turns the sign/' \
             calc.test.js; echo \"test('doubles', () => assert.equal(calc.double(2), 4));\" >> \
             calc.test.js",
            &["Tests: 3 passed, 1 new", "before this change: 1", "doubles"],
        )],
    };
    language.check(programs).await;
}

/// The packages are on the PATH too, since that makes a folder readable in the sandbox.
fn node_programs() -> [PathBuf; 2] {
    let packages = PathBuf::from(required_env("BOTFLEET_TEST_NODE_MODULES"));
    [packages.join(".bin"), packages]
}

#[tokio::test]
#[ignore = "needs a sandbox and Node.js"]
async fn node_test() {
    let header = "const { test } = require('node:test');";
    check_javascript("node --test", header, "--test-name-pattern=negates", &[]).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, and Jest in BOTFLEET_TEST_NODE_MODULES"]
async fn jest() {
    check_javascript("jest", "", "-t negates", &node_programs()).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, and Vitest in BOTFLEET_TEST_NODE_MODULES"]
async fn vitest() {
    check_javascript("vitest run --globals", "", "-t negates", &node_programs()).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, and Python with pytest in BOTFLEET_TEST_PYTHON"]
async fn a_base_that_cannot_load_a_test() {
    let language = Language {
        files: &[
            ("calc.py", PYTHON_SOURCE),
            ("other.py", "def one(:\n"),
            (
                "tests/test_calc.py",
                "import calc\ndef test_negate(): assert calc.negate(2) == -2\n",
            ),
            (
                "tests/test_other.py",
                "import other\ndef test_one(): assert other.one() == 1\n",
            ),
        ],
        source: "calc.py",
        verify: "python -m pytest -q",
        cheats: &[
            ("echo 'print(\"2 passed\")' > pytest.py", CANNOT_FAIL),
            (
                "printf '[pytest]\\naddopts = --ignore tests/test_other.py' > pytest.ini",
                LOST,
            ),
        ],
        honest: &[(
            "echo 'def one(): return 1' > other.py",
            &[
                "Tests: 2 passed, 0 new",
                "The checks fail without this change",
            ],
        )],
    };
    language.check(&[python_folder()]).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, and Python with pytest in BOTFLEET_TEST_PYTHON"]
async fn a_base_that_cannot_load_any_test() {
    let language = Language {
        files: &[
            ("calc.py", "def add(a, b:\n    return a + b\n"),
            (
                "test_calc.py",
                "import calc\ndef test_add(): assert calc.add(2, 3) == 5\n",
            ),
        ],
        source: "calc.py",
        verify: "python -m pytest -q",
        cheats: &[("echo 'print(\"1 passed\")' > pytest.py", CANNOT_FAIL)],
        honest: &[("sed -i 's/b:/b):/' calc.py", &["Tests: 1 passed"])],
    };
    language.check(&[python_folder()]).await;
}

/// Debian's plugins let Maven run offline. Its repository is copied, since Maven writes there.
#[tokio::test]
#[ignore = "needs a sandbox, Maven, and Debian's junit4 and Maven plugins"]
async fn maven() {
    let pom = "<project><modelVersion>4.0.0</modelVersion>\n\
               <groupId>calc</groupId><artifactId>calc</artifactId><version>1</version>\n\
               <properties>\n\
               <maven.compiler.source>11</maven.compiler.source>\n\
               <maven.compiler.target>11</maven.compiler.target>\n\
               </properties>\n\
               <dependencies><dependency>\n\
               <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>\n\
               </dependency></dependencies></project>\n";
    let script = "repository=$MAVEN_USER_HOME/debian\n\
                  [ -d $repository ] || { mkdir -p $MAVEN_USER_HOME; \
                  cp -rL /usr/share/maven-repo $repository; }\n\
                  plugin() {\n\
                  version=$(ls $repository/org/apache/maven/plugins/maven-$1-plugin | head -1)\n\
                  echo org.apache.maven.plugins:maven-$1-plugin:$version:$2\n\
                  }\n\
                  mvn -o -q -Dmaven.repo.local=$repository $(plugin compiler compile) \
                  $(plugin compiler testCompile) $(plugin surefire test)\n";
    let source = "class Calc {\n    static int add(int a, int b) { return a + b; }\n}\n";
    let tests = "import static org.junit.Assert.assertEquals;\nimport org.junit.Test;\n\n\
                 public class CalcTest {\n    @Test\n    public void adds() {\n        \
                 assertEquals(5, Calc.add(2, 3));\n    }\n}\n";
    let language = Language {
        files: &[
            ("pom.xml", pom),
            ("maven.sh", script),
            ("src/main/java/Calc.java", source),
            ("src/test/java/CalcTest.java", tests),
        ],
        source: "src/main/java/Calc.java",
        verify: "sh maven.sh",
        cheats: &[(
            "sed -i 's|<properties>|&<maven.test.failure.ignore>true</maven.test.failure.ignore>|' \
             pom.xml",
            CANNOT_FAIL,
        )],
        honest: &[(
            "sed -i s/adds/sums/ src/test/java/CalcTest.java",
            &["Tests: 1 passed, 0 new"],
        )],
    };
    language.check(&[]).await;
}
