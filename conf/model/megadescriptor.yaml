# @package _global_
# MegaDescriptor-T-224, for animals. Its weights are for non-commercial use (CC BY-NC 4.0).
defaults: [_transformer, _self_]
model:
  backbone: swin_tiny_patch4_window7_224
  weights: BVRA/MegaDescriptor-T-224
  size: [224, 224]
  stripes: null
  frozen: 0
