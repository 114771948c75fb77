"""Drives the launch form through random edits, with slow and reordered replies, against a model of it."""

import random

import pytest
from playwright.sync_api import expect

from rlcore.spec import text

pytestmark = pytest.mark.local

VALUES = {
    "env": ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", ""],
    "steps": ["3000", "20,000", ""],
    "seed_count": ["2", ""],
    "name": ["a b", "1e-4", ""],
    "params.gamma": ["0.5", "0.75", ""],
    "params.n_epochs": ["3", ""],
    "params.tau": ["0.25", ""],
    "evaluation.max_length": ["77", ""],
}
ONLY_OF = {"params.n_epochs": {"ppo"}, "params.tau": {"dqn", "sac"}}
EDITS = 14
SLOW_REPLIES = """
let state = %d;
const delay = () => ((state = (state * 48271) %% 2147483647) %% 3) * 250;
const fetchAtOnce = window.fetch;
window.fetch = async (...request) => {
  const reply = await fetchAtOnce(...request);
  await new Promise((resolve) => setTimeout(resolve, delay()));
  return reply;
};
"""
# In one go, as a reply may remove a field at any moment before it has focus.
FOCUS = """(selectors) => {
  for (const fold of document.querySelectorAll("details")) fold.open = true;
  const index = selectors.findIndex((selector) => document.querySelector(selector));
  (window.focusedByTest = document.querySelector(selectors[index])).focus();
  return index;
}"""


class Person:
    def __init__(self, page, url, seed):
        self.page, self._url, self._random = page, url, random.Random(seed)
        self.typed, self.algorithm = {}, None

    def _focus_one_of(self, options, selector):
        options = self._random.sample(list(options), len(options))
        return options[self.page.evaluate(FOCUS, [selector.format(option) for option in options])]

    def settle(self):
        expect(self.page.locator("#launch:not([data-stale])")).to_be_attached()

    def type(self):
        name = self._focus_one_of(VALUES, "#typed [name='{}']")
        self.typed[name] = self._random.choice(VALUES[name])
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.press("Delete")
        self.page.keyboard.type(self.typed[name], delay=self._random.choice([0, 0, 90]))
        if self._random.random() < 0.3:
            self.settle()
        assert (
            self.page.evaluate("document.activeElement === focusedByTest && focusedByTest.value")
            == self.typed[name]
        )
        self.page.keyboard.press("Tab")

    def choose(self, among=("ppo", "dqn", "sac")):
        self.algorithm = self._focus_one_of(among, "#algorithm-{}")
        # Space does nothing on the one that is ticked already.
        self.page.keyboard.press("Space")
        self.page.evaluate("focusedByTest.click()")

    def visit_another_tab(self):
        for tab in (self._random.choice(["script", "sweep"]), "algorithm"):
            self.page.focus(f"#tab-{tab}")
            self.page.keyboard.press("Space")
            self.settle()

    def leave_and_go_back(self):
        self.page.goto(f"{self._url}/sweeps")
        self.page.go_back()
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def act(self):
        actions = {
            self.type: 8,
            self.choose: 3,
            self.visit_another_tab: 1,
            self.leave_and_go_back: 1,
            self.reload: 1,
        }
        self._random.choices(list(actions), list(actions.values()))[0]()

    def spec(self):
        """What was typed, as a file would have it."""
        env = self.typed.get("env") or "CartPole-v1"
        if self.algorithm == ("dqn" if env == "Pendulum-v1" else "sac"):
            self.choose(["ppo"])
        spec = {"env": env, "algorithm": self.algorithm or ("sac" if env == "Pendulum-v1" else "ppo")}
        for name, value in self.typed.items():
            if value and spec["algorithm"] in ONLY_OF.get(name, [spec["algorithm"]]):
                text.assign(spec, name, text.parse_value(value.replace(",", ""), name))
        spec["seeds"] = list(range(spec.pop("seed_count", 1)))
        return spec


@pytest.mark.parametrize(
    "seed",
    [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
    + [pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20)],
)
def test_what_is_launched_is_what_was_typed_and_what_the_preview_shows(page, stack, api, deck, seed):
    stack.drain("main")
    page.add_init_script(SLOW_REPLIES % (seed + 1))
    page.goto(f"{stack.url}/launch")
    person = Person(page, stack.url, seed)
    for _ in range(EDITS):
        person.act()
    typed = person.spec()
    # With no wait for the preview, and twice.
    page.focus("#launch-button")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/launch" not in url)
    launched = deck.find(page.url.rpartition("/")[2])
    experiment = api.get(f"/experiments/{getattr(launched, 'experiment', launched.id)}")
    assert api.get("/runs", state="queued")["count"] == len(typed["seeds"])

    page.go_back()
    person.settle()
    previewed = text.parse(page.locator("#yaml").text_content().encode(), "yaml")
    typed.setdefault("steps", int(page.get_attribute("#steps", "placeholder")))
    assert experiment["spec"] == deck.check(previewed)["spec"] == deck.check(typed)["spec"]
    assert {
        name: page.input_value(f"#typed [name='{name}']") for name in person.typed if person.typed[name]
    } == {name: value for name, value in person.typed.items() if value}
