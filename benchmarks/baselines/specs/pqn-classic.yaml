steps: 500000
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
evaluation: {episodes: 0}
benchmark:
  algorithms: [pqn]
  envs: [CartPole-v1, Acrobot-v1]
  metric: episode/return
  last: 100
