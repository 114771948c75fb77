"""Where each metric's chart goes on a run's page, and a line on how to read it."""

from typing import NamedTuple

from webapp.metrics import names

SECTIONS = ("Losses", "Policy", "Values", "Other", "Speed and machine")
NOT_WORTH_A_CHART = ("eval/episodes", names.SECONDS)


class MetricHelp(NamedTuple):
    section: str
    help_text: str


_SURROGATE = "Surrogate policy loss. It hovers near zero, and its level says nothing of skill."
_LOSSES = {
    "train/policy_loss": _SURROGATE,
    "train/policy_gradient_loss": _SURROGATE,
    "train/value_loss": "Value loss. It rises while returns grow, and should then fall.",
    "train/critic_loss": "Critic loss (TD error). Bumps are usual; growth without end is divergence.",
    "train/actor_loss": "Actor loss: mostly minus the Q value, so it falls as the policy improves.",
    "train/loss": "Total loss that the optimizer minimises. Its targets move, so it need not fall.",
    "train/cost_value_loss": "Value loss of the cost's critic. It falls as costs become rare or predictable.",
    "train/cloning_loss": "Behaviour cloning loss: how far the actions lie from the dataset's.",
    "train/discriminator_loss": "Discriminator loss. At 1.39 it cannot tell policy from expert.",
    "train/inference_loss": "Inference loss. It falls as behaviour reveals the policy's latent.",
    "train/rnd/loss": "RND's prediction error. It falls on familiar observations, and jumps on new ones.",
    "train/icm/forward_loss": "ICM's forward loss: its error on the next features, which is its reward.",
    "train/icm/inverse_loss": "ICM's inverse loss. If it never falls, the features ignore the actions.",
    "train/grad_norm": "Gradient norm, before clipping. Spikes often come just before a collapse.",
}
_POLICY = {
    "train/entropy": "Policy entropy. It should fall slowly; an early plunge locks in a poor policy.",
    "train/entropy_loss": "Entropy loss: minus the entropy. An early jump to 0 locks in a poor policy.",
    "train/approx_kl": "Approximate KL per update. 0.01 is usual; above 0.05, lower the learning rate.",
    "train/kl": "KL divergence of the update. The line search holds it within target_kl.",
    "train/step_share": "Line search step fraction. At 0, no step improved the policy.",
    "train/effective_share": "Effective sample size, as a share. Near 0, it imitates a lucky few.",
    "train/sigma": "Standard deviation of the population. If it vanishes early, the search is stuck.",
    "train/clip_fraction": "Clip fraction: the share of clipped ratios. Above 0.3, updates are too large.",
    "train/epsilon": "Exploration rate epsilon. While it is high, training returns lag evaluation's.",
    "train/noise_std": "Standard deviation of the action noise, as its schedule set it.",
    "train/multiplier": "Lagrange multiplier of the cost. If it only rises, the limit is out of reach.",
    "train/cost_violation": "Mean cost of an episode, less its limit. It should settle at 0, or under.",
    "train/advantage_weight": "Mean advantage weight. Near 0 or 100, beta is too large for these rewards.",
    "train/discriminator_accuracy": "Discriminator accuracy. It should near 0.5; at 1, rewards say little.",
    "train/belief_kl": "KL of the task posterior from its prior. Near 0, the policy ignores the task.",
    "train/temperature": "Entropy coefficient. If it keeps climbing, the target entropy is out of reach.",
}
_VALUES = {
    "train/explained_variance": "Explained variance: 1 is perfect, 0 useless. Noisy once returns are alike.",
    "train/mean_score": "Mean fitness of a generation. Evaluation plays its mean, which is often better.",
    "train/best_score": "Best fitness of a generation, luck included.",
    "train/conservative_gap": "CQL gap: how far the critics value unseen actions above the dataset's.",
    "train/return_before": "Pre-adaptation return on training tasks, with exploration. It need not rise.",
    "train/return_after": "Post-adaptation return. Far above evaluation's, it is overfitting its tasks.",
    "train/q_value": "Mean Q value. Far above the real discounted return, it is overestimating.",
}
_OTHER = {
    "episode/length": "Episode length, in steps. A flat top is the time limit.",
    "episode/success": "Success of each training episode: 1 or 0. Smooth it to read a rate.",
    "episode/shaped_return": "Shaped return: as the wrappers give it, and as the algorithm sees it.",
    "eval/shaped_return": "Shaped return in evaluation, without train_wrappers.",
    "train/rnd/reward": "RND's mean intrinsic reward. Far above the environment's, it drowns the task.",
    "train/icm/reward": "ICM's mean intrinsic reward. Far above the environment's, it drowns the task.",
    "train/learning_rate": "Learning rate, as its schedule set it.",
}
_MACHINE = {
    "time/steps_per_second": "Throughput. Dips are evaluations, snapshots, or other work on the machine.",
    "system/cpu_percent": "CPU use: 100 is one core. Well below that, the trainer is waiting.",
    "system/memory_mb": "Resident memory. It should level off once the replay buffer is full.",
    "system/gpu_percent": "GPU utilization, other runs included. Low means that the CPU is the limit.",
    "system/gpu_memory_mb": "GPU memory that torch reserves for this run.",
}
_GENERAL = {
    name: MetricHelp(section, help_text)
    for section, texts in zip(SECTIONS, (_LOSSES, _POLICY, _VALUES, _OTHER, _MACHINE), strict=True)
    for name, help_text in texts.items()
}
_BY_ALGORITHMS = {
    ("dqn", "dueling-dqn", "prioritized-dqn", "nfq"): {
        "train/loss": "TD loss. It jumps at each target update; growth without end is divergence."
    },
    ("sac", "redq", "droq", "tqc", "crossq"): {
        "train/entropy": "Policy entropy. It should settle at its target, by default minus the action count."
    },
    ("bc",): {"train/policy_loss": "Negative log-likelihood of the dataset's actions. It should fall."},
    ("reps", "erwr"): {
        "train/policy_loss": "Weighted negative log-likelihood. It falls as the policy grows surer."
    },
}


def entries(algorithm: str | None) -> dict[str, MetricHelp]:
    overrides = next(
        (texts for names_of_family, texts in _BY_ALGORITHMS.items() if algorithm in names_of_family), {}
    )
    return {
        name: entry._replace(help_text=overrides.get(name, entry.help_text))
        for name, entry in _GENERAL.items()
    }


def unknown(name: str) -> MetricHelp:
    return MetricHelp(SECTIONS[-1] if name.startswith(("time/", "system/")) else "Other", "")
