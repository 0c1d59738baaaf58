# @package _global_
defaults: [_clustered, _self_]
method:
  _target_: reid.methods.ice.Ice
  eps: 0.55
  instances: 4
  momentum: 1         # The proxies stand still for a generation.
  teacher: 0.999      # The share of its old weights that the teacher keeps at each step.
  temperature: 0.07   # That of the loss across cameras.
  negatives: 50       # The hardest proxies of other clusters that count in it.
  camera_weight: 0.5  # Its weight. 0 gives the paper's form without cameras.
  soft_weight: 10     # The weight of the consistency between augmented and plain images.
  centroid_temperature: 0.5
  hard_temperature: 0.1
  soft_temperature: 0.4
