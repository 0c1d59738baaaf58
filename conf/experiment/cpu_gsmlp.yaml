# @package _global_
# GSMLP with the model of +experiment=cpu. Unlike the paper, it takes its candidates by camera.
defaults:
  - _cpu_multilabel
  - override /method: gsmlp
# Whitened features are less alike, so tau is low.
method: {tau: 0.2, cap: 16, own_camera: 4}
