steps: 800000
seeds: [0, 1, 2, 3, 4]
log_info: {cost: sum}
evaluation: {episodes: 0}
benchmark:
  algorithms: [ppo-lagrangian, ppo]
  envs: [rldeck/PointCircle-v0]
  metric: episode/return
  last: 200
