"""Loaded into every Python process of the command. Records what pytest and unittest ran.

It only watches, and imports nothing that Python has not loaded already until a runner starts.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
# The runner at work. Runs inside it belong to its tests, and are not recorded.
active: "list[object]" = []


def restore_environment() -> None:
    """Gives the tests, and the programs that they start, the user's own environment."""
    prefix = "BOTFLEET_ADDED_"
    for key in list(os.environ):
        if not key.startswith(prefix):
            continue
        name = key[len(prefix) :]
        rest = os.environ.pop(name, "").replace(os.environ.pop(key), "", 1)
        if rest:
            os.environ[name] = rest


def save(runner: str, tests: "Any") -> None:
    try:
        import json

        line = json.dumps({"runner": runner, "tests": list(tests)})
        with open(os.path.join(HERE, "..", "runs", f"{os.getpid()}.jsonl"), "a", encoding="utf-8") as file:
            file.write(line + "\n")
    except Exception:
        pass  # The runner's own summary is still counted.


class PytestPlugin:
    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}
        self.root = ""

    def pytest_sessionstart(self, session: "Any") -> None:
        self.root = str(getattr(session.config, "rootpath", None) or session.config.rootdir)
        active.append(self)

    def pytest_runtest_logreport(self, report: "Any") -> None:
        test = report.nodeid
        if report.when == "setup":
            self.outcomes.pop(test, None)  # A retry starts afresh.
        if report.failed:
            self.outcomes[test] = "Failed"
        elif hasattr(report, "context"):
            return  # A subtest, which matters only if it fails.
        elif report.skipped or hasattr(report, "wasxfail"):
            self.outcomes.setdefault(test, "Skipped")
        elif report.passed and report.when == "call":
            self.outcomes.setdefault(test, "Passed")

    def pytest_unconfigure(self) -> None:
        if self in active:
            active.remove(self)
            save("Pytest", map(self.describe, self.outcomes))

    def describe(self, test: str) -> "dict[str, Any]":
        file, _, rest = test.partition("::")
        names = rest.partition("[")[0].split("::")
        return {
            "file": os.path.normpath(os.path.join(self.root, file)),
            "groups": names[:-1],
            "name": names[-1] or os.path.basename(file),
            "outcome": self.outcomes[test],
        }


def watch_pytest(module: "Any") -> None:
    original = module.PytestPluginManager.__init__

    def initialise(self: "Any", *args: "Any", **options: "Any") -> None:
        original(self, *args, **options)
        if not active:
            restore_environment()
            self.register(PytestPlugin())

    module.PytestPluginManager.__init__ = initialise


def describe_case(case: "Any") -> "dict[str, Any]":
    module = type(case).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or module
    groups = [type(case).__name__]
    name = getattr(case, "_testMethodName", "")
    if module in ("doctest", "unittest.case"):
        file, groups, name = "", [], case.id()
    return {"file": file, "groups": groups, "name": name, "outcome": "Passed"}


def list_cases(started: "list[Any]", result: "Any") -> "Any":
    outcomes = {}
    for case, _ in result.skipped + result.expectedFailures:
        outcomes[case.id()] = "Skipped"
    failed = [case for case, _ in result.failures + result.errors]
    for case in failed + result.unexpectedSuccesses:
        outcomes[getattr(case, "test_case", case).id()] = "Failed"
    for owner, test, description in started:
        if owner == id(result):
            yield dict(description, outcome=outcomes.get(test, "Passed"))


def watch_unittest(module: "Any") -> None:
    import contextlib

    original_run = module.TextTestRunner.run
    original_stop = module.result.TestResult.stopTest
    started: list[Any] = []

    def stop_test(self: "Any", test: "Any") -> None:
        original_stop(self, test)
        # The loader stands in for a module that it could not import with a test of its own.
        if active == [module] and type(test).__module__ != "unittest.loader":
            with contextlib.suppress(Exception):
                started.append((id(self), test.id(), describe_case(test)))

    def run(self: "Any", test: "Any") -> "Any":
        if active:
            return original_run(self, test)
        restore_environment()
        started.clear()
        active.append(module)
        try:
            result = original_run(self, test)
        finally:
            active.remove(module)
        save("Unittest", list_cases(started, result))
        return result

    module.result.TestResult.stopTest = stop_test
    module.TextTestRunner.run = run


WATCHERS = {"_pytest.config": watch_pytest, "unittest.runner": watch_unittest}


class ImportWatcher:
    """Calls a watcher once its module has been imported in the usual way."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        watch = WATCHERS.pop(name, None)
        if watch is None:
            return None
        import contextlib
        import importlib.util

        spec: Any = importlib.util.find_spec(name)
        # Other loaders, such as that of a zip file, are shared between modules.
        if spec is None or type(spec.loader).__name__ != "SourceFileLoader":
            return spec
        original = spec.loader.exec_module

        def execute(module: "Any") -> None:
            del spec.loader.exec_module
            original(module)
            with contextlib.suppress(Exception):
                watch(module)

        spec.loader.exec_module = execute
        return spec

    def invalidate_caches(self) -> None:
        pass


def load_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, ImportWatcher())
load_hidden_sitecustomize()
