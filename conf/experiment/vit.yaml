# @package _global_
# DINOv2 small, as model=dinov2_small. Later overlays and model= win over it.
defaults:
  - /model@_global_: dinov2_small
