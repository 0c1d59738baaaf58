# @package _global_
defaults: [_clustered, _self_]
method:
  _target_: reid.methods.cluster_contrast.ClusterContrast
