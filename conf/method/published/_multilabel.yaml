# @package _global_
# What the published multi-label methods share. No default of ours reaches these values.
method:
  {start: 1, momentum: 0.5, first_momentum: 0.5, positive_weight: 5, negative_weight: 1,
   hard_share: 0.01, temperature: null, tau: 0.6, cap: 100, min_neighbours: 10}
graph:
  {marks: false, marks_from: 0, upright: true, time: false,
   enrich: false, colour: 0.8, colour_fade: 1.0, scenes: 8, whiten: null, aids_until: null}
