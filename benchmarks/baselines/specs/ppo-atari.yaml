steps: 1000000
seeds: [0]
execution: compiled
evaluation: {episodes: 0}
benchmark:
  algorithms: [ppo]
  # Without sticky actions, as in the paper and in the published score of random play.
  envs: [BreakoutNoFrameskip-v4]
  metric: episode/return
  last: 100
