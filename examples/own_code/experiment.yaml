# In this folder: rldeck check experiment.yaml, then rldeck submit experiment.yaml --code .
algorithm: reinforce:Reinforce
env: maze:Maze
env_args: {slip: 0.1}
wrappers:
  - gymnasium.wrappers:TimeLimit: {max_episode_steps: 50}
steps: 20000
seeds: [0, 1, 2]
