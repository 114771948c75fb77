# In this folder: rldeck submit sb3_ppo.yaml --code .
name: sb3-ppo-halving
command: >-
  python sb3_ppo.py --seed {seed} --steps {steps}
  --learning-rate {learning_rate} --n-epochs {n_epochs}
checkpoint_files: model.zip
resume_args: --load model.zip
env: CartPole-v1
steps: 16384
sweep:
  metric: episode/return
  halving: {first: 4096, factor: 2}
  space:
    learning_rate: [0.00003, 0.001]
    n_epochs: [2, 10]
