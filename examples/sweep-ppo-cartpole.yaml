# PPO learns next to nothing with these params. The sweep replaces all three.
name: tune-ppo
algorithm: ppo
env: CartPole-v1
steps: 60000
seeds: [0, 1, 2]
params: {learning_rate: 1e-6, n_epochs: 1, ent_coef: 0.5}
sweep:
  method: tpe
  trials: 18
  # Early on it says more than an evaluation, in which even an untrained policy may balance for a while.
  metric: episode/return
  last: 20
  halving: {first: 12000, factor: 3}
  space:
    learning_rate: {low: 1e-6, high: 1e-2, log: true}
    n_epochs: {low: 1, high: 20}
    ent_coef: {low: 1e-4, high: 0.5, log: true}
