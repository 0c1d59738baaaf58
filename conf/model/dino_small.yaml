# @package _global_
# DINO's ViT-S/16.
defaults: [_transformer, _self_]
model:
  backbone: vit_small_patch16_224.dino
