# In this folder: rldeck submit vpg.yaml --code .
# The script cannot resume, so every trial runs to its end. Halving would be refused.
name: vpg-grid
command: >-
  python vpg.py --seed {seed} --total-timesteps {steps}
  --learning-rate {learning_rate} --gamma {gamma}
steps: 30000
sweep:
  metric: episode/return
  space:
    learning_rate: [0.001, 0.01]
    gamma: [0.9, 0.99]
