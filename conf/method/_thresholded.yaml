# @package _global_
defaults: [_multilabel, _self_]
method:
  tau: 0.6            # The least similarity of a positive.
  cap: 100            # The most candidates of an image. Early on, nearly every pair passes tau.
  min_neighbours: 10  # L in the papers: the least depth to which rankings are compared.
