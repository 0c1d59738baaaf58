# @package _global_
# Cluster Contrast with CA-Jaccard (Chen et al., 2024).
defaults:
  - _clustered
  - override /method: published/cluster_contrast
model: {pooling: average}
method:
  jaccard: camera
  eps: ${for_dataset:{market:0.4,msmt:0.6,veri:0.6}}
  first_k2: [3, 3]
