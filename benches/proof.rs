//! What the gateway adds to a task on a real Python and a real Node project, when the model answers
//! at once. It needs a sandbox, both toolchains, PyPI and npm.

#[path = "../tests/gateway/support/mod.rs"]
#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the tests use the rest"
)]
mod support;
mod trio;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use tempfile::TempDir;
use trio::{Assignment, Checks, Outcome, Trio, git, output_of};

/// The target: besides the reviewer's cases, a warm task takes this many runs of the suite and this
/// many seconds more.
const MAX_SUITE_RUNS: f64 = 4.0;
const MAX_EXTRA_SECONDS: f64 = 3.0;
/// The target for making a bot's folder ready in a warm task.
const MAX_STAGE_START_SECONDS: f64 = 1.0;

/// How often the suite is timed outside the gateway.
const SUITE_SAMPLES: usize = 5;

#[derive(Parser)]
struct Arguments {
    /// Which projects to measure, if not both
    #[arg(value_parser = ["python", "node"])]
    languages: Vec<String>,
    /// How many warm tasks follow the cold one
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    tasks: u16,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

/// A published package, and the change that each task makes to it. In `edit` and `cases`, `NUMBER`
/// stands for the task's number.
struct Project {
    language: &'static str,
    name: &'static str,
    /// A script that fills the current folder with the package's files.
    download: &'static str,
    setup: &'static str,
    verify: &'static str,
    keep: &'static str,
    edit: &'static str,
    cases: [&'static str; 2],
}

const PYTHON: Project = Project {
    language: "python",
    name: "humanize 4.12.3, with pytest",
    download: "python3 -m pip download -q --no-deps --no-binary humanize humanize==4.12.3
        tar -xzf humanize-4.12.3.tar.gz --strip-components 1
        rm humanize-4.12.3.tar.gz
        printf '%s\\n' pytest==8.3.5 freezegun==1.5.1 > requirements.txt",
    setup: "cmp -s requirements.txt .venv/installed || { python3 -m venv .venv && \
            .venv/bin/pip install -qr requirements.txt && cp requirements.txt .venv/installed; }",
    verify: "PYTHONPATH=src .venv/bin/python -m pytest",
    keep: ".venv",
    edit: "cat >> src/humanize/lists.py <<'END'


def first_NUMBER(items: list[str]) -> str:
    return natural_list(items[:NUMBER])
END
cat >> tests/test_lists.py <<'END'


def test_first_NUMBER() -> None:
    assert humanize.lists.first_NUMBER(['a']) == 'a'
END",
    cases: [
        r#"PYTHONPATH=src .venv/bin/python -c 'import humanize
assert humanize.lists.first_NUMBER([7]) == "7"'"#,
        r#"PYTHONPATH=src .venv/bin/python -c 'import humanize
assert humanize.natural_list([1, 2]) == "1 and 2"'"#,
    ],
};

const NODE: Project = Project {
    language: "node",
    name: "fast-content-type-parse 3.0.0, with node --test",
    // Of the package's tools, only the one that its unit tests need is installed.
    download: "npm pack --silent fast-content-type-parse@3.0.0
        tar -xzf fast-content-type-parse-3.0.0.tgz --strip-components 1
        rm fast-content-type-parse-3.0.0.tgz
        npm pkg delete devDependencies
        npm pkg set scripts.test='c8 --100 node --test'
        npm install --package-lock-only --save-dev --save-exact c8@10.1.3
        printf '%s\\n' node_modules coverage > .gitignore",
    setup: "cmp -s package-lock.json node_modules/.installed || \
            { npm ci && cp package-lock.json node_modules/.installed; }",
    verify: "npm test",
    keep: "node_modules",
    edit: "cat >> index.js <<'END'

module.exports.typeOfNUMBER = function (header) {
  return safeParse(header).type
}
END
cat >> test/index.test.js <<'END'

test('typeOfNUMBER leaves the parameters out', (t) => {
  t.assert.strictEqual(require('..').typeOfNUMBER('text/html; a=b'), 'text/html')
})
END",
    cases: [
        r#"node -e 'assert.equal(require("./").typeOfNUMBER("A/B"), "a/b")'"#,
        r#"node -e 'assert.throws(() => require("./").parse("/"))'"#,
    ],
};

#[tokio::main]
async fn main() {
    let arguments = Arguments::parse();
    for project in [PYTHON, NODE] {
        let is_named = arguments.languages.contains(&project.language.into());
        if is_named || arguments.languages.is_empty() {
            measure(&project, arguments.tasks).await;
        }
    }
}

async fn measure(project: &Project, warm_tasks: u16) {
    let checks = Checks {
        setup: vec![project.setup.into()],
        verify: vec![project.verify.into()],
        keep: vec![project.keep.into()],
    };
    let mut trio = Trio::prepare(&checks).await;
    let repository = trio.project();
    shell(&repository, project.download);
    // A package holds generated files that its own `.gitignore` names.
    git(&repository, &["add", "--all", "--force"]);
    git(&repository, &["commit", "-qm", "Import the package"]);
    let suite_seconds = time_suite(project, &repository);

    trio.fleet.connect().await;
    let cold = add_function(&mut trio, project, 1).await;
    let mut warm = Vec::new();
    for number in 0..warm_tasks {
        warm.push(add_function(&mut trio, project, u32::from(number) + 2).await);
    }
    trio.fleet.terminate().await;

    println!("{}", project.name);
    println!("  one run of the suite: {suite_seconds:.2} s");
    println!("  the cold task: {:.2} s", cold.elapsed.as_secs_f64());
    report(&warm, suite_seconds);
}

/// The median seconds of `setup` and `verify` in a warm clone, with no gateway and no sandbox.
fn time_suite(project: &Project, repository: &Path) -> f64 {
    let clone = TempDir::new().unwrap();
    let source = repository.to_str().unwrap();
    git(clone.path(), &["clone", "-q", source, "."]);
    let run = || {
        let started = Instant::now();
        shell(clone.path(), project.setup);
        shell(clone.path(), project.verify);
        started.elapsed().as_secs_f64()
    };

    // The first run installs the dependencies.
    run();
    median((0..SUITE_SAMPLES).map(|_| run()))
}

/// Runs a task that must merge at its first attempt.
async fn add_function(trio: &mut Trio, project: &Project, number: u32) -> Outcome {
    let fill = |text: &str| text.replace("NUMBER", &number.to_string());
    let assignment = Assignment {
        title: fill("Add function NUMBER"),
        edit: fill(project.edit),
        cases: project.cases.map(fill),
    };
    let outcome = trio.run_task(assignment).await;

    assert!(outcome.returns.is_empty(), "{:#?}", outcome.returns);
    assert!(outcome.questions.is_empty(), "{:#?}", outcome.questions);
    assert!(outcome.is_done, "{}", outcome.last_card);
    outcome
}

fn report(warm: &[Outcome], suite_seconds: f64) {
    let total = |task: &Outcome| task.elapsed.as_secs_f64();
    let cases = |task: &Outcome| logged_seconds(task, "the cases took").sum::<f64>();
    let slowest_start =
        |task: &Outcome| logged_seconds(task, "a bot's folder took").fold(0.0, f64::max);
    let rest = |task: &Outcome| total(task) - cases(task) - MAX_SUITE_RUNS * suite_seconds;
    let runs: Vec<_> = warm
        .iter()
        .map(|task| task.log.matches("running the checks").count())
        .collect();

    println!("  runs of the suite in each warm task: {runs:?} (at most {MAX_SUITE_RUNS})");
    println!("  a warm task: {:.2} s", median(warm.iter().map(total)));
    println!("    the cases: {:.2} s", median(warm.iter().map(cases)));
    println!(
        "    the slowest start of a stage: {:.2} s (at most {MAX_STAGE_START_SECONDS})",
        median(warm.iter().map(slowest_start))
    );
    println!(
        "  without the cases and {MAX_SUITE_RUNS} runs: {:.2} s (at most {MAX_EXTRA_SECONDS})",
        median(warm.iter().map(rest))
    );

    // A reworded log line must not pass for a task that cost nothing.
    for message in [
        "running the checks",
        "the cases took",
        "a bot's folder took",
    ] {
        let is_logged = warm.iter().all(|task| task.log.contains(message));
        assert!(is_logged, "the figures are void: {message:?} is not logged");
    }
}

/// The field `millis` of each of the task's log lines that hold `message`, in seconds.
fn logged_seconds(task: &Outcome, message: &str) -> impl Iterator<Item = f64> {
    let lines = task.log.lines().filter(move |line| line.contains(message));
    lines.map(|line| {
        let mut words = line.split_whitespace();
        let field = words.find_map(|word| word.strip_prefix("millis="));
        let millis: f64 = field.expect(line).parse().expect(line);
        millis / 1000.0
    })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn shell(folder: &Path, script: &str) {
    output_of(Command::new("sh").current_dir(folder).args(["-ec", script]));
}
