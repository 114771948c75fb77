# In this folder: rldeck submit experiment.yaml --code .
name: sb3-ppo
command: python train.py
algorithm: sb3-ppo
env: CartPole-v1
steps: 20000
seeds: [0, 1, 2]
params: {learning_rate: 1e-3}
