seeds: [0, 1, 2]
execution: compiled
evaluation: {every: 5000, episodes: 10}
snapshots: {keep: 1}
benchmark:
  # Tianshou counts 100,000 steps after the random ones that fill its replay buffer.
  variants:
    sac: {algorithm: sac, steps: 110000}
    td3: {algorithm: td3, steps: 125000}
    crossq: {algorithm: crossq, steps: 100000, params: {net_arch: [256, 256]}}
  envs: [HalfCheetah-v5]
  metric: eval/return
  last: 1
