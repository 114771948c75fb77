"""The manual's links, and its lists against what the product has."""

import inspect
import re
import textwrap

import pytest
import stable_baselines3
import typer
from pydantic import BaseModel

import rlcore
import rldeck
from rlcore.algorithms import registry
from rldeck.cli import app
from tests.docs.manual import PAGES, examples, name_of, prose, read
from tests.rig.processes import ROOT
from webapp.benchmarks.spec import MatrixSpec
from webapp.sweeps.spec import SearchSpec, SweepSpec

BUILT_IN = [registry.find_algorithm(name) for family in registry.FAMILIES.values() for name in family]


def links(page):
    """Each local link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def quoted(markdown):
    """The words in backticks."""
    return {word for span in re.findall(r"`([^`\n]+)`", markdown) for word in re.findall(r"[\w+-]+", span)}


def older_names():
    rows = re.findall(r"^\|.*\|(.*)\|(.*)\|$", read("reference/older-names.md"), re.MULTILINE)
    return {name for older, newer in rows for name in quoted(older) - quoted(newer)}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_and_path_leads_to_a_file_and_a_heading(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file
    paths = re.findall(r"`((?:rlcore|webapp|worker|tests|benchmarks|scripts|docs)/[\w./-]*)`", prose(page))
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page_and_some_page_shows_every_picture():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} == {readme}
    assert set(ROOT.glob("docs/images/*")) <= {file for page in PAGES for file, _ in links(page)}


def test_the_pages_that_the_source_cites_exist():
    sources = [ROOT / "docker-compose.yml", *ROOT.glob("templates/**/*.html")]
    sources += [file for top in ROOT.glob("[a-z]*/") for file in top.rglob("*.py")]
    cited = {path for file in sources for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert cited
    assert [path for path in cited if not (ROOT / path).exists()] == []


def test_the_source_that_contributing_quotes_is_the_source():
    blocks = [block for block in examples((ROOT / "CONTRIBUTING.md").read_text()) if block.file]
    assert blocks
    for block in blocks:
        assert textwrap.dedent(block.text.partition("\n")[2]) in (ROOT / block.file).read_text()


def test_the_catalogue_has_every_algorithm_and_counts_the_variants_apart():
    catalogue = read("reference/algorithms.md").split("\n## ")[1]
    rows = re.findall(r"^\|[^|]*\| `(\S+)` \|[^|]*\|[^|]*\|(.*)\|$", catalogue, re.MULTILINE)
    variants = {kind.name: kind.variant_of for kind in BUILT_IN if hasattr(kind, "variant_of")}
    assert {variant: name for name, cell in rows for variant in quoted(cell)} == variants
    assert {name for name, _ in rows} == {kind.name for kind in BUILT_IN} - variants.keys()
    counts = {
        count for page in PAGES for count in re.findall(r"\d+ algorithms(?: and \d+ variants)?", prose(page))
    }
    assert counts == {f"{len(rows)} algorithms and {len(variants)} variants"}


def test_every_hyperparameter_that_is_mentioned_exists():
    mentioned = {
        name for page in PAGES for name in re.findall(r"\bparams\.(?!json)([a-z_]+)", page.read_text())
    }
    assert len(mentioned) > 15
    assert mentioned <= {name for kind in BUILT_IN for name in kind.Config.model_fields}


def test_the_reference_has_every_key_of_a_spec():
    def keys(model):
        for name, field in model.model_fields.items():
            nested = field.default if isinstance(field.default, BaseModel) else None
            yield from (f"{name}.{key}" for key in keys(type(nested))) if nested else [name]

    page = read("reference/spec.md")
    every_key = [*keys(SweepSpec), *keys(SearchSpec), *keys(MatrixSpec)]
    assert [key for key in every_key if not re.search(f"`{key}[`.]", page)] == []


def test_the_reference_has_every_environment_variable():
    names = re.findall(r'env\.\w+\(\s*"(\w+)"', (ROOT / "webapp/settings.py").read_text())
    assert len(names) > 20
    documented = quoted(read("reference/configuration.md")) | older_names()
    assert {f"RLDECK_{name}" for name in names} - documented == set()


def test_the_reference_has_every_command():
    def commands(group):
        for name, command in group.commands.items():
            if hasattr(command, "commands"):
                yield from (f"{name} {inner}" for inner in commands(command))
            elif not command.hidden:
                yield name

    page = read("reference/cli.md")
    assert [
        name for name in commands(typer.main.get_command(app)) if not re.search(f"`{name}[ `]", page)
    ] == []


def test_the_reference_has_every_method_of_the_client_and_every_name_of_rlcore():
    names = {name for name in dir(rldeck.Client) if not name.startswith("_")} | set(rlcore.__all__)
    assert names - quoted(read("reference/python.md")) - older_names() == set()


@pytest.mark.parametrize("name", ["PPO", "A2C", "DQN", "SAC", "TD3", "DDPG"])
def test_every_default_that_differs_from_stable_baselines3s_is_listed(name):
    theirs = inspect.signature(getattr(stable_baselines3, name)).parameters
    ours = registry.find_algorithm(name).Config().model_dump()
    different = {key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key].default}
    table = read("start/coming-from.md").partition("### Where the defaults differ")[2].partition("###")[0]
    listed = quoted(" ".join(re.findall(rf"^\|[^|]*\b{name}\b[^|]*\|([^|]*)", table, re.MULTILINE)))
    assert different == listed & theirs.keys()
