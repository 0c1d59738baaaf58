# @package _global_
defaults: [_clustered, _self_]
method:
  _target_: reid.methods.camera_proxy.CameraProxy
  jaccard: camera
  eps: null
  k1: null
  other_k1: null
  instances: 2
  temperature: 0.07
  momentum: 0.2
  negatives: 50        # The hardest proxies of other clusters that count.
  cluster_weight: 1.0  # The weight of the loss across cameras.
  online: false        # O2CAP's online association, in place of the loss within a camera.
graph:
  enrich: true
