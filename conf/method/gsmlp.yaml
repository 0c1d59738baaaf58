# @package _global_
defaults: [_thresholded, _self_]
method:
  _target_: reid.methods.gsmlp.Gsmlp
