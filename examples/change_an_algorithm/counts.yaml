algorithm: dqn
env: MountainCar-v0
steps: 50000
params: {normalize_observations: false}
extensions: [counts:CountBonus]
