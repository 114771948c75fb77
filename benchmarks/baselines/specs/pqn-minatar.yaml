steps: 1000000
seeds: [0, 1, 2]
evaluation: {episodes: 0}
# As in Gymnax's versions of the games, which the authors use.
env_args: {sticky_action_prob: 0, max_episode_steps: 1000}
benchmark:
  algorithms: [pqn]
  envs: [MinAtar/Breakout-v1, MinAtar/SpaceInvaders-v1]
  metric: episode/return
  last: 128
