"""What algorithms share: base configs, losses, actors and critics, rollouts and experience replay."""
