# @package _global_
# Cluster Contrast as published (Dai et al., 2021).
defaults:
  - _clustered
  - override /method: published/cluster_contrast
