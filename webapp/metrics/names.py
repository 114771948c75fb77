"""The metric names that have a meaning here: our own, and those of the libraries whose logs we import."""

EPISODE_RETURN = "episode/return"
EVAL_RETURN = "eval/return"
EVAL_SUCCESS = "eval/success"
BY_TASK = "eval/tasks/"
SECONDS = "time/seconds"

# In order of preference: ours, then Stable-Baselines3's, OpenAI Baselines' and garage's.
TRAINING_RETURNS = (
    EPISODE_RETURN,
    "rollout/ep_rew_mean",
    "eprewmean",
    "EpRewMean",
    "rollout/return",
    "mean 100 episode reward",
    "Evaluation/AverageReturn",
)
RETURNS = (*TRAINING_RETURNS, EVAL_RETURN)

# By what each must be multiplied to give the entropy.
ENTROPIES = {"train/entropy": 1, "train/entropy_loss": -1}
VALUES = ("train/q_value",)
VALUE_LOSSES = ("train/value_loss", "train/critic_loss", "train/loss")

SKETCHED = frozenset([*RETURNS, *ENTROPIES, *VALUES, *VALUE_LOSSES])

# Other libraries' names for exactly what one of ours means. Their points are stored under both.
SYNONYMS = {"eval/mean_reward": EVAL_RETURN, "charts/episodic_return": EPISODE_RETURN}
