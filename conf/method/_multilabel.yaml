# @package _global_
method:
  start: 1             # Until this epoch, an image's only positive is itself.
  momentum: 0.5        # The old row's weight in a memory update, at the end of the run ...
  first_momentum: 0.5  # ... and at its start.
  positive_weight: 5
  negative_weight: 1
  hard_share: 0.01     # The share of negatives, most similar first, that count.
  temperature: null    # A number, such as 0.07, takes a softmax loss in place of the papers'
                       # squared one. The three settings above then do nothing.
graph:
  colour_fade: 1.0
  time: false  # It would add to the similarities that tau is compared with.
