# @package _global_
# GSMLP's positives and loss with the model of +experiment=cpu. It is not the published recipe.
defaults:
  - cpu
  - override /method: gsmlp
train: {epochs: 15}
# Whitened features are less alike, so tau is low.
graph: {enrich: true, aids_until: null, colour_fade: 0.6}
# The pull and the push are about equal. A stronger pull packs the features into few directions.
method: {start: 0, tau: 0.2, cap: 20, positive_weight: 1.5}
# This loss has small gradients, which Adam's own decay would outweigh.
optim: {name: adamw, weight_decay: 0.05}
