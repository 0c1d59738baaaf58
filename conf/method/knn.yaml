# @package _global_
defaults: [_multilabel, _self_]
method:
  _target_: reid.methods.knn.Knn
  k: 8  # Positives of an image, itself included.
