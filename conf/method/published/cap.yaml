# @package _global_
defaults: [published/_clustered, _self_]
method:
  _target_: reid.methods.camera_proxy.CameraProxy
  jaccard: plain
  eps: 0.5
  other_k1: 11
  instances: 4
  temperature: 0.07
  momentum: 0.2
  negatives: 50
  cluster_weight: 0.5
  online: false
