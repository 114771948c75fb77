algorithm: ppo
env: CartPole-v1
steps: 50000
params:
  encoder: attention:Attention
  encoder_args: {width: 16}
  share_features_extractor: true
  optimizer: adamw
