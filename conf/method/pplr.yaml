# @package _global_
defaults: [_clustered, _self_]
method:
  _target_: reid.methods.pplr.Pplr
  eps: 0.5
  instances: 4
  momentum: 1         # The proxies stand still for a generation.
  parts: 3            # Horizontal stripes of the last feature map.
  classes: 3000       # The most clusters that the classifiers hold.
  neighbours: 20      # The length of the lists by which a part agrees with the feature.
  label_weight: 0.5   # The cluster's share of the feature's target; the parts' guesses get the rest.
  smooth_from: 5      # From this epoch on, a part trusts its label as far as it agrees.
  temperature: 0.07   # That of the loss across cameras.
  negatives: 50       # The hardest proxies of other clusters that count in it.
  camera_weight: 0.5  # Its weight. 0 gives the paper's form without cameras.
