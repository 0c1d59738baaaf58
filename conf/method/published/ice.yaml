# @package _global_
defaults: [published/_clustered, _self_]
method:
  _target_: reid.methods.ice.Ice
  jaccard: plain
  other_k1: 21
  instances: 4
  eps: 0.55
  temperature: 0.07
  momentum: 1
  teacher: 0.999
  negatives: 50
  camera_weight: 0.5
  soft_weight: 10
  centroid_temperature: 0.5
  hard_temperature: 0.1
  soft_temperature: 0.4
