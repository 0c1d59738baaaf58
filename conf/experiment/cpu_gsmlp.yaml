# @package _global_
# GSMLP with the model of +experiment=cpu. It is not the published recipe: the candidates are taken
# by camera, and the loss is a softmax. docs/results.md shows what each gains.
defaults:
  - cpu
  - override /method: gsmlp
# Wrong positives confirm themselves, so the run is short, and colour stays in the graph to its end.
train: {epochs: 4}
graph: {enrich: true, aids_until: null, colour_fade: 1.5}
# Whitened features are less alike, so tau is low.
method: {start: 0, tau: 0.2, cap: 16, own_camera: 4, temperature: 0.07}
