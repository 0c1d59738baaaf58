# @package _global_
# SSML with the model of +experiment=cpu.
defaults:
  - _cpu_multilabel
  - override /method: ssml
# Whitened features are less alike, so tau is low.
method: {tau: 0.2, cap: 16, subgraph: 16}
