# @package _global_
# DINOv2 small, on whole patches of 14 pixels.
defaults: [_transformer, _self_]
model:
  backbone: vit_small_patch14_dinov2
  weights: facebook/dinov2-small
  family: transformer_14
