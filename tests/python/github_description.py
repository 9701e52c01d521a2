"""Holds recorded calls to the fake GitHub, and its answers, against GitHub's OpenAPI description.

Usage: github_description.py DESCRIPTION EXCHANGES

An answer may leave out fields that the gateway does not read. Nothing may have a field, a parameter
or a type that the description lacks.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TYPES: dict[str, type | tuple[type, ...]] = {
    "object": dict,
    "array": list,
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
}
# GitHub may give these for any call, and lists them only for some.
GENERAL_STATUSES = {304, 401, 403, 404}


class Description:
    def __init__(self, path: Path) -> None:
        self.root = json.loads(path.read_text())

    def resolve(self, node: Any) -> Any:
        while "$ref" in node:
            names = node["$ref"].split("/")[1:]
            node = self.root
            for name in names:
                node = node[name]
        return node

    def operation(self, method: str, path: str) -> Any:
        """That of the path with the fewest placeholders, or None."""
        for template in sorted(self.root["paths"], key=lambda it: it.count("{")):
            operations = self.root["paths"][template]
            if re.fullmatch(re.sub(r"{[^}]+}", "[^/]+", template), path) and method in operations:
                return operations[method]
        return None

    def faults(self, value: Any, schema: Any, is_request: bool, place: str) -> Iterator[str]:
        schema = self.resolve(schema)
        if value is None:
            if not schema.get("nullable"):
                yield f"{place} is null"
            return
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            if all(any(self.faults(value, it, is_request, place)) for it in choices):
                yield f"{place} fits none of its choices"
            return
        if not isinstance(value, TYPES.get(schema.get("type"), object)):
            yield f"{place} is no {schema['type']}"
        elif "enum" in schema and value not in schema["enum"]:
            yield f"{place} cannot be {value}"
        elif isinstance(value, list):
            for item in value:
                yield from self.faults(item, schema["items"], is_request, f"{place}[]")
        elif isinstance(value, dict):
            fields = schema.get("properties", {})
            for name, item in value.items():
                if name in fields:
                    yield from self.faults(item, fields[name], is_request, f"{place}.{name}")
                else:
                    yield f"{place} has no field {name}"
            for name in schema.get("required", []):
                if is_request and name not in value:
                    yield f"{place} lacks {name}"

    def faults_of_exchange(self, exchange: Any) -> Iterator[str]:
        operation = self.operation(exchange["method"].lower(), exchange["path"])
        if operation is None:
            yield "there is no such call"
            return
        parameters = {self.resolve(it)["name"] for it in operation.get("parameters", [])}
        for name, _ in exchange["query"]:
            if name not in parameters:
                yield f"it has no parameter {name}"
        if exchange["request"] is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            yield from self.faults(exchange["request"], schema, True, "the request")

        response = operation["responses"].get(str(exchange["status"]))
        if response is None and exchange["status"] not in GENERAL_STATUSES:
            yield f"it never answers {exchange['status']}"
        elif response is not None and exchange["response"] is not None:
            schema = self.resolve(response)["content"]["application/json"]["schema"]
            yield from self.faults(exchange["response"], schema, False, "the answer")


def main() -> None:
    description = Description(Path(sys.argv[1]))
    exchanges = json.loads(Path(sys.argv[2]).read_text())
    faults = {
        f"{exchange['method']} {exchange['path']}: {fault}"
        for exchange in exchanges
        for fault in description.faults_of_exchange(exchange)
    }
    if faults or not exchanges:
        sys.exit("\n".join(sorted(faults)) or "nothing was recorded")


if __name__ == "__main__":
    main()
