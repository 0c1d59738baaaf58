# @package _global_
defaults: [published/_clustered, _self_]
method:
  _target_: reid.methods.spcl.Spcl
  jaccard: plain
  other_k1: 21
  instances: 4
  eps: 0.6
  temperature: 0.05
  momentum: 0.2
  eps_gap: 0.02
  independent_share: 0.9
