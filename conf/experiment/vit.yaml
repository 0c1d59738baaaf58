# @package _global_
# DINOv2 small, as model=dinov2_small. As an overlay, it yields to later ones and to model=.
defaults:
  - /model@_global_: dinov2_small
