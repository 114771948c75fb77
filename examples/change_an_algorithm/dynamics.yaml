algorithm: sac
env: Pendulum-v1
steps: 20000
params:
  encoder: dynamics:encoder
  share_features_extractor: true
extensions:
  - dynamics:Dynamics: {weight: 0.5}
