# @package _global_
# The image half of CLIP ViT-B/16.
defaults: [_transformer, _self_]
model:
  backbone: vit_base_patch16_clip_quickgelu_224.openai
