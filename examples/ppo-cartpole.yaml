# The preset for this algorithm and environment fills in every other setting.
algorithm: ppo
env: CartPole-v1
steps: 100000
seeds: [0, 1, 2]
