# @package _global_
# MMCL with the model of +experiment=cpu.
defaults:
  - _cpu_multilabel
  - override /method: mmcl
# Whitened features are less alike, so tau is low.
method: {tau: 0.2, cap: 16}
