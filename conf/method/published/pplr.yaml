# @package _global_
defaults: [published/_clustered, _self_]
method:
  _target_: reid.methods.pplr.Pplr
  jaccard: plain
  other_k1: 21
  instances: 4
  eps: ${for_dataset:{market:0.4,msmt:0.6}}
  temperature: 0.07
  momentum: 1
  parts: 3
  classes: 3000
  neighbours: 20
  label_weight: 0.5
  smooth_from: 5
  negatives: 50
  camera_weight: ${for_dataset:{market:0.5,msmt:1.0}}
