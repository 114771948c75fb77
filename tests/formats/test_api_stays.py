"""A program written against a released API keeps working. Add a copy of the schema for each release."""

import copy
import gzip
import json
from pathlib import Path

import pytest

from tests.formats.installs import commands
from webapp.api.root import api

RELEASED = sorted(Path(__file__).parent.glob("openapi-*.json.gz"))
_LOWER, _UPPER = (
    ("minimum", "exclusiveMinimum", "minLength", "minItems"),
    ("maximum", "exclusiveMaximum", "maxLength", "maxItems"),
)


def breaks(old, new):
    """What an old request could now be refused for, and what a reply could now lack or surprise with."""

    def resolved(document, schema):
        return (
            resolved(document, document["components"]["schemas"][schema["$ref"].split("/")[-1]])
            if "$ref" in schema
            else schema
        )

    def choices(document, schema):
        schema = resolved(document, schema)
        if "anyOf" not in schema or "type" in schema:
            return [schema]
        return [item for choice in schema["anyOf"] for item in choices(document, choice)]

    def compare(was, now, sent, where):
        was, now = choices(old, was), choices(new, now)
        # All that could be sent must still be taken, and all that may come must have been foreseen.
        for one in was if sent else now:
            others = now if sent else was
            namesakes = [other for other in others if other.get("title") == one.get("title")]
            tried = [
                list(single(*((one, other) if sent else (other, one)), sent, where))
                for other in (namesakes if "properties" in one and namesakes else others)
            ]
            yield from min(tried, key=len)

    def single(was, now, sent, where):
        narrow, wide = (was, now) if sent else (now, was)
        if (
            "type" in wide
            and wide["type"] != narrow.get("type")
            and (wide["type"], narrow.get("type")) != ("number", "integer")
        ):
            yield f"{where} has another type"
            return
        if "enum" in wide and not set(narrow.get("enum", [object()])) <= set(wide["enum"]):
            yield f"{where} has other values"
        if sent:
            for bound in {*_LOWER, *_UPPER} & now.keys():
                if bound not in was or (
                    now[bound] > was[bound] if bound in _LOWER else now[bound] < was[bound]
                ):
                    yield f"{where} has a tighter {bound}"
        for name in set(wide.get("required", ())) - set(narrow.get("required", ())):
            yield f"{where}.{name} is {'now' if sent else 'no longer'} required"
        for name, part in was.get("properties", {}).items():
            if name in now.get("properties", {}):
                yield from compare(part, now["properties"][name], sent, f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
        if "items" in was:
            yield from compare(was["items"], now.get("items", {}), sent, f"{where}[]")
        if "anyOf" in was:
            yield from compare({"anyOf": was["anyOf"]}, {"anyOf": now.get("anyOf", [{}])}, sent, where)

    def request(operation):
        """Its parameters and bodies as the fields of one object."""
        body = operation.get("requestBody", {})
        parts = {item["name"]: item["schema"] for item in operation["parameters"]}
        parts |= {kind: item["schema"] for kind, item in body.get("content", {}).items()}
        required = [item["name"] for item in operation["parameters"] if item["required"]]
        return {"properties": parts, "required": required + ["body"] * bool(body.get("required"))}

    def replies(operation):
        kinds = (
            (status, item.get("content", {"": {"schema": {}}}))
            for status, item in operation["responses"].items()
        )
        return {
            "properties": {
                f"{status} {kind}": item["schema"]
                for status, content in kinds
                for kind, item in content.items()
            }
        }

    for path, operations in old["paths"].items():
        for method, was in operations.items():
            if not (now := new["paths"].get(path, {}).get(method)):
                yield f"{method} {path} is gone"
                continue
            yield from single(request(was), request(now), True, f"{method} {path}")
            yield from single(replies(was), replies(now), False, f"{method} {path}")


@pytest.fixture(scope="module")
def today():
    return json.loads(json.dumps(api.get_openapi_schema()))


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: file.name)
def test_nothing_that_was_released_is_broken(today, file):
    assert list(breaks(json.loads(gzip.decompress(file.read_bytes())), today)) == []


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("commands-*.json")), ids=lambda file: file.name
)
def test_each_released_command_takes_what_it_took_and_needs_no_more(file):
    now = commands()
    for name, was in json.loads(file.read_text()).items():
        assert was.keys() <= now[name].keys(), name
        assert all(was.get(part) for part, required in now[name].items() if required), name


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda paths, schemas: paths["/api/v1/runs"].pop("get"), "get /api/v1/runs is gone"),
        (lambda paths, schemas: paths["/api/v1/runs"]["get"]["parameters"].pop(), ".order is gone"),
        (lambda paths, schemas: schemas["RunOut"]["properties"].pop("step"), ".step is gone"),
        (
            lambda paths, schemas: schemas["RunOut"]["properties"]["step"].update(type="string"),
            "another type",
        ),
        (lambda paths, schemas: schemas["State"]["enum"].append("lost"), ".state has other values"),
        (lambda paths, schemas: schemas["ExternalRun"]["required"].append("seed"), ".seed is now required"),
        (
            lambda paths, schemas: schemas["MetricPoints"]["properties"]["name"].update(maxLength=5),
            "tighter maxLength",
        ),
        (lambda paths, schemas: schemas["PPOConfig"]["properties"].pop("clip_range"), ".clip_range is gone"),
    ],
)
def test_each_kind_of_break_is_noticed(today, change, expected):
    changed = copy.deepcopy(today)
    change(changed["paths"], changed["components"]["schemas"])
    assert expected in " ".join(breaks(today, changed))
