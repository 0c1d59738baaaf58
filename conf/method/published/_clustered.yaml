# @package _global_
# What the published clustering methods share. No default of ours reaches these values.
method:
  min_samples: 4
  k1: 30
  k2: 6
  own_k1: 6
  own_k2: 2
  other_k2: 4
  first_k2: null
  join: null
graph:
  {marks: false, marks_from: 0, upright: true, time: false,
   enrich: false, colour: 0.8, colour_fade: 0.6, scenes: 8, whiten: null, aids_until: null}
