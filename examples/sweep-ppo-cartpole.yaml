# PPO learns next to nothing with these params. The sweep replaces the first four.
name: mend-ppo
algorithm: ppo
env: CartPole-v1
steps: 48000
seeds: [0, 1, 2]
params: {learning_rate: 1e-6, gamma: 0.5, n_epochs: 1, ent_coef: 0.5, n_envs: 8, n_steps: 32, batch_size: 256}
sweep:
  method: tpe
  trials: 27
  halving: {first: 8000, factor: 3}
  space:
    learning_rate: {low: 1e-6, high: 1e-2, log: true}
    gamma: [0.5, 0.8, 0.9, 0.98, 0.995]
    n_epochs: {low: 1, high: 20}
    ent_coef: {low: 1e-4, high: 0.5, log: true}
