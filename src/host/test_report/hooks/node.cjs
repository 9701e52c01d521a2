// Loaded into every Node process of the command. Records what Jest, Vitest and `node --test` ran.
// It only watches: the user's arguments and reporters stay as they are, and its errors are dropped.
// Old versions of Node must be able to load it, so it has no `?.` and no `node:` prefixes.
const { appendFileSync, realpathSync } = require("fs");
const Module = require("module");
const { basename, dirname, join } = require("path");
const { pathToFileURL } = require("url");

// Taken now, since tests may replace it.
const stringify = JSON.stringify;

/** @typedef {{ file: string, groups: string[], name: string, outcome: string }} TestResult */

/** @param {() => void} action */
function quietly(action) {
  try {
    action();
  } catch {
    // The runner's own summary is still counted.
  }
}

/** Gives the tests, and the programs that they start, the user's own environment. */
function restoreEnvironment() {
  const prefix = "BOTFLEET_ADDED_";
  for (const key of Object.keys(process.env)) {
    if (!key.startsWith(prefix)) continue;
    const name = key.slice(prefix.length);
    const rest = (process.env[name] || "").replace(process.env[key] || "", "");
    if (rest) process.env[name] = rest;
    else delete process.env[name];
    delete process.env[key];
  }
}

/**
 * @param {string} runner
 * @param {() => TestResult[]} list
 */
function saveAtExit(runner, list) {
  const path = join(__dirname, "runs", `${process.pid}.jsonl`);
  process.on("exit", () => quietly(() => appendFileSync(path, `${stringify({ runner, tests: list() })}\n`)));
}

/** @param {string} status */
function outcomeOf(status) {
  if (status === "passed" || status === "pass") return "Passed";
  return status === "failed" || status === "fail" ? "Failed" : "Skipped";
}

/** Whatever the reporters, Jest gathers a run in one object that `@jest/test-result` makes. */
function watchJest() {
  const loader = /** @type {any} */ (Module);
  const load = loader._load;
  const maker = "makeEmptyAggregatedTestResult";
  loader._load = function (/** @type {any[]} */ ...args) {
    const loaded = load.apply(this, args);
    if (args[0] !== "@jest/test-result" || !loaded[maker]) return loaded;
    const make = () => {
      const run = loaded[maker]();
      restoreEnvironment();
      saveAtExit("Jest", () => run.testResults.flatMap(listJestFile));
      return run;
    };
    return Object.assign({ __esModule: true }, loaded, { [maker]: make });
  };
}

/** @param {any} file */
function listJestFile(file) {
  return file.testResults.map((/** @type {any} */ test) => ({
    file: file.testFilePath,
    groups: test.ancestorTitles,
    name: test.title,
    outcome: outcomeOf(test.status),
  }));
}

/**
 * `--reporter` would replace the configured reporters. The sequencer is public too, and is given
 * the whole state before any test starts.
 * @param {string} program
 */
async function watchVitest(program) {
  const { BaseSequencer } = await import(pathToFileURL(join(dirname(program), "dist", "node.js")).href);
  const sort = BaseSequencer.prototype.sort;
  BaseSequencer.prototype.sort = function (/** @type {any[]} */ ...args) {
    BaseSequencer.prototype.sort = sort;
    saveAtExit("Vitest", () =>
      this.ctx.state.getFiles().flatMap((/** @type {any} */ file) => listVitestSuite(file, file.filepath, [])),
    );
    return sort.apply(this, args);
  };
}

/**
 * @param {any} suite
 * @param {string} file
 * @param {string[]} groups
 * @returns {TestResult[]}
 */
function listVitestSuite(suite, file, groups) {
  return suite.tasks.flatMap((/** @type {any} */ task) => {
    if (task.tasks) return listVitestSuite(task, file, groups.concat(task.name));
    const outcome = outcomeOf(task.result ? task.result.state : "skip");
    const failsAsExpected = task.fails && outcome === "Passed";
    return [{ file, groups, name: task.name, outcome: failsAsExpected ? "Skipped" : outcome }];
  });
}

/**
 * Each test of `node:test` is an asynchronous resource. No reporter says as much in every version.
 * @param {string} file
 */
function watchNodeTests(file) {
  /** @type {any[]} */
  const tests = [];
  const hook = require("async_hooks").createHook({
    init(_id, type, _trigger, resource) {
      if (type === "Test" && resource.constructor.name === "Test") tests.push(resource);
    },
  });
  hook.enable();
  saveAtExit("Node", () => {
    const reported = tests.filter((test) => test.parent && !test.filtered && typeof test.passed === "boolean");
    return reported.map((test) => describeNodeTest(test, file));
  });
}

/**
 * @param {any} test
 * @param {string} file
 */
function describeNodeTest(test, file) {
  const groups = [];
  for (let group = test.parent; group.parent; group = group.parent) groups.unshift(group.name);
  let outcome = test.passed ? "Passed" : "Failed";
  if (test.skipped || test.isTodo) outcome = "Skipped";
  return { file, groups, name: test.name, outcome };
}

quietly(() => {
  if (!require("worker_threads").isMainThread) return;
  const program = realpathSync(process.argv[1]);
  if (process.env.NODE_TEST_CONTEXT) {
    restoreEnvironment();
    watchNodeTests(program);
  } else if (basename(program) === "vitest.mjs") {
    restoreEnvironment();
    watchVitest(program).catch(() => {});
  } else if (/node_modules|jest/.test(program)) {
    watchJest();
  }
});
