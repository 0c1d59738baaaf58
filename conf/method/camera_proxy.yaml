# @package _global_
defaults: [_clustered, _self_]
method:
  _target_: reid.methods.camera_proxy.CameraProxy
  jaccard: camera
  eps: null
  adapt: true
  gaps: true           # With eps=null: if one similarity plainly tells individuals apart, use it.
  k1: null
  other_k1: null
  pairs: null
  instances: 2
  temperature: 0.07
  momentum: 0.2
  negatives: 50        # The hardest proxies of other clusters that count.
  cluster_weight: 1.0  # The weight of the loss across cameras.
  online: false        # O2CAP's online association, in place of the loss within a camera.
graph:
  enrich: true
