steps: 5000
seeds: [0, 1, 2]
execution: compiled
evaluation: {episodes: 100, envs: 20}
benchmark:
  algorithms: [drq-v2]
  variants:
    no augmentation: {algorithm: drq-v2, params: {max_shift: 0}}
  envs: [rldeck/Chase-v0]
  metric: eval/return
  last: 1
