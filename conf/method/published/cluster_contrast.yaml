# @package _global_
defaults: [published/_clustered, _self_]
method:
  _target_: reid.methods.cluster_contrast.ClusterContrast
  jaccard: plain
  eps: 0.6
  other_k1: 21
  instances: 16
  temperature: 0.05
  momentum: 0.1
