# @package _global_
# Cluster Contrast with the model of +experiment=cpu.
defaults:
  - cpu
  - override /method: cluster_contrast
