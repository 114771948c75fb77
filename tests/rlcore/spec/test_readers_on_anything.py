"""Whatever the spec parser and the snapshot reader are given, they read it rightly or refuse it in words."""

import io
import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlcore.core.errors import SnapshotError, SpecError
from rlcore.planning.validation import ValidationRequest, validate_experiment
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec import text
from rlcore.spec.experiment import ExperimentSpec
from tests.training import tiny_spec, train

repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=200)

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)
WORDS = [
    *(
        "algorithm",
        "ppo",
        "steps",
        "name",
        "1e6",
        ".nan",
        "0x",
        "~",
        "2001-13-45",
        "é",
        "\ufeff",
        "\0",
        "<<",
        "%YAML 1.1",
    ),
    *(
        "&a ",
        "*a",
        "!!float ",
        "!!int ",
        "!!set ",
        "!!omap ",
        "!!binary ",
        "!!timestamp ",
        "!!python/name:os ",
        "---",
    ),
    *(": ", " = ", "- ", "? ", ", ", "\n", "\n  ", "\t", "|", "#", *"[]{}\"'"),
]


@repeatable
@given(st.lists(st.sampled_from(WORDS), max_size=12).map("".join).map(str.encode) | st.binary(max_size=20))
def test_any_text_is_a_mapping_or_a_refusal(content):
    for syntax in ("yaml", "json", "toml"):
        with suppress(SpecError):
            assert isinstance(text.parse(content, syntax), dict)


@repeatable
@given(st.dictionaries(st.sampled_from(["params", "env_args", "seeds", "a"]), VALUES, min_size=1))
def test_what_is_written_reads_back(data):
    for content, syntax in ((text.to_yaml(data), "yaml"), (json.dumps(data), "json")):
        # By their text, as NaN equals nothing.
        assert json.dumps(text.parse(content.encode(), syntax), sort_keys=True) == json.dumps(
            data, sort_keys=True
        )


@repeatable
@given(
    st.sampled_from([*ExperimentSpec.model_fields, *(f"params.{name}" for name in tiny_spec()["params"])]),
    VALUES,
)
def test_any_value_of_any_key_gives_a_spec_that_is_stable_or_names_a_problem(key, value):
    text.assign(spec := tiny_spec(), key, value)
    findings = validate_experiment(ValidationRequest(experiment=spec))
    if not findings.problems:
        stored = json.loads(json.dumps(findings.spec, allow_nan=False))
        assert validate_experiment(ValidationRequest(experiment=stored)).spec == findings.spec


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tiny_spec(steps=16), tmp_path_factory.mktemp("run")).snapshots[16]


def state_of(path):
    file = SnapshotFile(path)
    file.verify()
    return repr([file.section(name) for name in file.manifest.sections])


@repeatable
@given(data=st.data())
def test_damaged_bytes_are_refused_or_change_nothing(whole, data):
    content = bytearray(whole.read_bytes())
    # Half the time in the zip's directory, which is at the end and has no checksum.
    place = data.draw(st.integers(0, len(content) - 1) | st.integers(len(content) - 400, len(content) - 1))
    content[place : place + data.draw(st.sampled_from([0, 1, 4, len(content)]))] = data.draw(
        st.binary(max_size=4)
    )
    (damaged := whole.with_name("damaged.zip")).write_bytes(content)
    with suppress(SnapshotError):
        assert state_of(damaged) == state_of(whole)


@repeatable
@given(data=st.data())
def test_any_manifest_is_read_or_refused(whole, data):
    changed = io.BytesIO()
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(changed, "w") as target:
        holder = manifest = json.loads(source.read("manifest.json"))
        while isinstance(inner := holder[key := data.draw(st.sampled_from(sorted(holder)))], dict) and inner:
            if not data.draw(st.integers(0, 3)):
                break
            holder = inner
        holder[key] = data.draw(VALUES)
        for name in source.namelist():
            target.writestr(name, json.dumps(manifest) if name == "manifest.json" else source.read(name))
    (path := whole.with_name("changed.zip")).write_bytes(changed.getvalue())
    with suppress(SnapshotError):
        assert state_of(path)
