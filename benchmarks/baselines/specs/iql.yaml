dataset: pendulum-mixed
steps: 30000
seeds: [0, 1, 2, 3, 4]
evaluation: {episodes: 100, envs: 20}
benchmark:
  algorithms: [iql, bc]
  envs: [Pendulum-v1]
  metric: eval/return
  last: 1
