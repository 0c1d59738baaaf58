# @package _global_
defaults: [published/_multilabel, _self_]
method:
  _target_: reid.methods.ssml.Ssml
  positive_weight: 1
  negative_weight: 0.4
  subgraph: 100
