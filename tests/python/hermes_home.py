"""Runs Hermes Agent's command line with no network. With no arguments, has it write memories, a skill and a routine.

It runs in Hermes's venv, which the type checker does not see, so the modules are imported by name.
"""

import json
import os
import sys
from importlib import import_module


def forbid_network(event: str, _: tuple[object, ...]) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        print(f"Hermes tried {event}", file=sys.stderr, flush=True)
        os._exit(1)  # Hermes could catch an exception.


def fill() -> None:
    memory = import_module("tools.memory_tool").MemoryStore()
    memory.load_from_disk()
    for target, entry in [
        ("memory", "Deploys are on Friday."),
        ("memory", "The database is Postgres."),
        ("user", "Likes Rust."),
    ]:
        assert memory.add(target, entry)["success"]

    skill = "---\nname: deploy\ndescription: Ships it\n---\nRun the script.\n"
    manage = import_module("tools.skill_manager_tool").skill_manage
    made = json.loads(manage(action="create", name="deploy", category="ops", content=skill))
    assert made["success"], made

    import_module("cron.jobs").create_job(prompt="Sum up the week.", schedule="0 9 * * 1", name="weekly report")


if __name__ == "__main__":
    sys.addaudithook(forbid_network)
    if sys.argv[1:]:
        sys.exit(import_module("hermes_cli.main").main())
    fill()
