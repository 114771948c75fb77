"""The LaTeX tables, as text and as pdflatex sets them."""

import re
import subprocess

import pytest

from webapp.metrics import names

PAPER = r"""\documentclass{article}
\usepackage{booktabs}
\setlength{\textwidth}{5.5in}
\begin{document}
\input{tables}
\end{document}
"""
ODD_NAMES = [
    "ppo, \N{GREEK SMALL LETTER GAMMA}=0.99, \N{GREEK SMALL LETTER LAMDA}=\N{GREEK CAPITAL LETTER OMEGA}",
    '[*] 50% a_b & \\input{x} #1 ~^$ <|> "é" ß 中文 🙂',
    "W" * 200,
    "sac, learning_rate=0.0003, net_arch=[256, 256], target_entropy=auto, gradient_steps=20",
]


@pytest.fixture
def latex(client, reported):
    def latex(methods, envs, seeds=5):
        for method in methods:
            for env in envs:
                for seed in range(seeds):
                    described = {"experiment": method, "env": env, "seed": seed}
                    described["params"] = {method[:50]: env, "gamma": 0.99}
                    reported({"eval/return": [-20_000, -12_345.6 + 100 * seed + len(method)]}, **described)
        return client.get("/api/v1/statistics.tex").getvalue().decode()

    return latex


def test_the_caption_has_the_method_once_and_warnings_are_comments(latex, reported):
    reported({"eval/return": [1]}, "failed", experiment="ppo", env="a", seed=9)
    reported({"eval/return": [1]}, experiment="sac", env="b", seed=9)
    lines = latex(["ppo", "sac"], ["a", "b"]).splitlines()
    comments, text = (
        "\n".join(one for one in lines if one.startswith("%") is is_it) for is_it in (True, False)
    )
    assert ("ppo on a: 1 failed." in comments, "failed" in text) == (True, False)
    assert "the IQM over 5 seeds, or as many as stand in parentheses. Brackets hold a 95\\%" in text
    assert re.findall(r"\] \((\d)\)", text) == ["6"]
    assert re.findall(r"\\label\{tab:([a-z]+)\}", text) == ["scores", "aggregates", "improvement"]


def test_a_table_of_many_environments_is_turned(latex):
    scores = latex(["ppo"], [f"env-{number}" for number in range(8)], seeds=2).partition(r"\end{table}")[0]
    assert (r"{}Environment & ppo \\" in scores, scores.count("{}env-")) == (True, 8)


def test_a_long_name_stays_legible_in_the_source(latex):
    text = latex(["ppo"], ["MiniGrid-DoorKey-5x5-v0"], seeds=2)
    assert r"MiniGrid-\allowbreak{}DoorKey-\allowbreak{}5x5-\allowbreak{}v0" in text


def test_the_appendix_says_where_each_value_holds_and_sums_the_hours(client, reported):
    for env, gamma, seed in [("a", 0.9, 0), ("a", 0.9, 1), ("b", 0.5, 0)]:
        metrics = {"eval/return": [1] * (seed + 1)} | ({names.SECONDS: [900, 2700]} if env == "a" else {})
        described = {"experiment": f"ppo on {env}", "algorithm": "ppo", "env": env, "seed": seed}
        reported(metrics, params={"gamma": gamma, "epochs": 4}, **described)
    assert {
        r"    {}ppo & epochs & 4 & all \\",
        r"    {}ppo & gamma & 0.9 & a \\",
        r"    {}ppo & gamma & 0.5 & b \\",
        r"    {}ppo & a & 2 & 20 & 1.50 & unknown \\",
        r"    {}ppo & b & 1 & 10 & unknown & unknown \\",
    } <= set(client.get("/api/v1/appendix.tex").text.splitlines())


@pytest.mark.full
@pytest.mark.parametrize(
    ("methods", "envs"),
    [
        (["ppo", "sac"], ["HalfCheetah-v5", "Hopper-v5"]),
        (ODD_NAMES, ODD_NAMES),
        (["ppo", "sac"], ["MiniGrid-DoorKey-16x16-v0", "dm_control/ball_in_cup-catch-v0", "Hopper-v5"]),
        ([f"method {number}" for number in range(9)], [f"MiniGrid-DoorKey-{size}-v0" for size in range(6)]),
    ],
    ids=["two by two", "odd names", "long names", "nine by six"],
)
def test_pdflatex_sets_them_within_the_block(client, latex, tmp_path, methods, envs):
    (tmp_path / "tables.tex").write_text(latex(methods, envs) + client.get("/api/v1/appendix.tex").text)
    (tmp_path / "paper.tex").write_text(PAPER)
    for _ in range(2):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert re.findall(r"Overfull.*|Missing character.*|LaTeX Warning.*", done.stdout) == []
