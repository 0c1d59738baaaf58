# @package _global_
defaults: [published/_multilabel, _self_]
method:
  _target_: reid.methods.gsmlp.Gsmlp
  own_camera: null
