# @package _global_
defaults: [_clustered, _self_]
method:
  _target_: reid.methods.spcl.Spcl
  instances: 4
  momentum: 0.2
  eps_gap: 0.02           # Clusters are checked against those of a radius this much less and more.
  independent_share: 0.9  # The share of the first clusters that pass, which sets the run's bar.
