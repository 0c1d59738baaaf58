# @package _global_
# ICE with the model of +experiment=cpu. It is not the published recipe: the teacher trails by 50
# steps and not by 1,000, since it is the model that a short run clusters and saves.
defaults:
  - cpu
  - override /method: ice
augment: {blur: 0.5, erase: 0.6}
method: {teacher: 0.98}
