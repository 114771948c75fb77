steps: 200000
seeds: [0, 1, 2, 3, 4]
evaluation: {episodes: 0}
benchmark:
  algorithms: [ippo, mappo]
  envs: [mpe/simple_spread-v4]
  metric: episode/return
  last: 500
