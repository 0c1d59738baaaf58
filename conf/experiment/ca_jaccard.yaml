# @package _global_
# Cluster Contrast with CA-Jaccard (Chen et al., 2024). On MSMT17 and VeRi, add method.eps=0.6.
defaults:
  - _clustered
  - override /method: published/cluster_contrast
model: {pooling: average}
method: {jaccard: camera, eps: 0.4, first_k2: [3, 3]}
