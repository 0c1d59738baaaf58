# @package _global_
defaults: [_thresholded, _self_]
method:
  _target_: reid.methods.mmcl.Mmcl
  first_momentum: 0
