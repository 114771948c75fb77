#!/bin/sh
# Writes my_ppo.py and my_ppo.yaml, and changes one line: in place of PPO's clipping, the quadratic penalty of
# simple policy optimization (Xie et al. 2024, arXiv:2401.16025).
set -eu
rldeck eject ppo -o my_ppo.py
penalty='advantage.abs() * log_ratio.expm1().square() / (2 * clip_range)'
sed -i.orig "s|policy_loss = -clipped_surrogate.*|policy_loss = ($penalty - log_ratio.exp() * advantage).mean()|" my_ppo.py
