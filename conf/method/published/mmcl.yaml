# @package _global_
defaults: [published/_multilabel, _self_]
method:
  _target_: reid.methods.mmcl.Mmcl
  first_momentum: 0
