steps: 1000000
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
evaluation: {episodes: 0}
benchmark:
  algorithms: [ppo]
  # The versions that CleanRL reports.
  envs: [Hopper-v4, Walker2d-v4, HalfCheetah-v4]
  metric: episode/return
  last: 100
