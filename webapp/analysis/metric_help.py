"""Where each metric's chart goes on a run's page, and a line on how to read it."""

from typing import NamedTuple

from webapp.metrics import names

SECTIONS = ("Losses", "Policy", "Values", "Other", "Speed and machine")
NOT_WORTH_A_CHART = ("eval/episodes", names.SECONDS)


class Entry(NamedTuple):
    section: str
    reading: str


_SURROGATE = "Hovers near zero, since advantages are centred. Its level says nothing of skill."
_LOSSES = {
    "train/policy_loss": _SURROGATE,
    "train/policy_gradient_loss": _SURROGATE,
    "train/value_loss": "The critic's squared error. It rises while returns grow, and should then fall.",
    "train/critic_loss": "The critics' squared error. Bumps are usual; growth without end is divergence.",
    "train/actor_loss": "Mostly minus the Q value, so it falls as the policy improves.",
    "train/loss": "What the optimiser minimises. Its targets move, so it need not fall.",
    "train/cloning_loss": "How far the actor's actions lie from the dataset's.",
    "train/discriminator_loss": "1.39 is a discriminator that cannot tell the policy from the expert.",
    "train/inference_loss": "Falls as behaviour comes to show which latent the policy was given.",
    "train/grad_norm": "Before clipping. Spikes often come just before a collapse.",
}
_POLICY = {
    "train/entropy": "Exploration. It should fall slowly; an early plunge locks in a poor policy.",
    "train/entropy_loss": "Minus the entropy. An early jump to zero locks in a poor policy.",
    "train/approx_kl": "How far one update moves the policy. 0.01 is usual; above 0.05, lower the rate.",
    "train/kl": "How far the update moved the policy. The line search holds it within target_kl.",
    "train/step_share": "How much of the full step was taken. At 0, no step improved the policy.",
    "train/effective_share": "How evenly the fit weighs its steps. Near 0, it imitates a lucky few.",
    "train/sigma": "The spread of the candidates' weights. If it vanishes early, the search is stuck.",
    "train/clip_fraction": "The share of samples that hit the clip. Above 0.3, updates are too large.",
    "train/epsilon": "The share of random actions. While it is high, training returns lag evaluation's.",
    "train/discriminator_accuracy": "It should fall towards 0.5. Stuck near 1, the reward teaches little.",
    "train/belief_kl": "How much a task's latent says. Near 0, the policy ignores the task.",
    "train/temperature": "The weight of entropy. If it keeps climbing, the target entropy is out of reach.",
}
_VALUES = {
    "train/explained_variance": "1 is a perfect critic, 0 a useless one. Noisy once returns are alike.",
    "train/mean_score": "Of a generation's candidates. Evaluation plays their mean, which is often better.",
    "train/best_score": "Of a generation's best candidate, luck included.",
    "train/conservative_gap": "How far the critics value unseen actions above recorded ones.",
    "train/return_before": "Of training tasks, with exploration. It need not rise: adapting is what counts.",
    "train/return_after": "The same, after adaptation. Far above evaluation's, it is overfitting its tasks.",
    "train/q_value": "The mean predicted return. Far above the real discounted return, it is overestimating.",
}
_OTHER = {
    "episode/length": "Steps in each episode. A flat top is the time limit.",
    "train/learning_rate": "As its schedule set it.",
}
_MACHINE = {
    "time/steps_per_second": "Dips are evaluations, snapshots, or other work on the machine.",
    "system/cpu_percent": "100 is one core. Well below that, the trainer is waiting for something.",
    "system/memory_mb": "It should level off once the replay buffer is full.",
    "system/gpu_percent": "Of the whole GPU, other runs included. Low means that the CPU is the limit.",
    "system/gpu_memory_mb": "What torch holds for this run.",
}
_GENERAL = {
    name: Entry(section, reading)
    for section, readings in zip(SECTIONS, (_LOSSES, _POLICY, _VALUES, _OTHER, _MACHINE), strict=True)
    for name, reading in readings.items()
}
_BY_ALGORITHMS = {
    ("dqn", "dueling-dqn", "prioritized-dqn", "nfq"): {
        "train/loss": "The Q error. It jumps at each target update; growth without end is divergence."
    },
    ("sac", "redq", "tqc"): {
        "train/entropy": "It should settle at the target entropy, by default minus the number of actions."
    },
    ("bc",): {"train/policy_loss": "Minus the log likelihood of the dataset's actions. It should fall."},
    ("reps", "erwr"): {
        "train/policy_loss": "Minus the weighted log likelihood. It falls as the policy grows surer."
    },
}


def entries(algorithm: str | None) -> dict[str, Entry]:
    own = next((readings for kin, readings in _BY_ALGORITHMS.items() if algorithm in kin), {})
    return {name: entry._replace(reading=own.get(name, entry.reading)) for name, entry in _GENERAL.items()}


def unknown(name: str) -> Entry:
    return Entry(SECTIONS[-1] if name.startswith(("time/", "system/")) else "Other", "")
