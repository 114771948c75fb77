# PPO learns next to nothing with these params. The sweep replaces four of them.
name: mend-ppo
algorithm: ppo
env: CartPole-v1
steps: 36000
seeds: [0, 1, 2]
params: {learning_rate: 1e-6, gamma: 0.5, n_epochs: 1, ent_coef: 0.5}
sweep:
  method: tpe
  trials: 18
  halving: {first: 4000, factor: 3}
  space:
    learning_rate: {low: 1e-6, high: 1e-2, log: true}
    gamma: {low: 0.5, high: 0.999}
    n_epochs: {low: 1, high: 20}
    ent_coef: {low: 1e-4, high: 0.5, log: true}
