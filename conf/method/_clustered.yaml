# @package _global_
method:
  jaccard: plain   # plain, or camera: separate lists within and across cameras.
  eps: 0.6         # DBSCAN's radius in Jaccard distance. Larger gives fewer, larger clusters.
                   # null reads it from the data at each generation.
  min_samples: 4   # DBSCAN's least neighbourhood, the image itself included.
  k1: 30           # plain, or one camera: the length of the neighbour lists ...
  k2: 6            # ... and how many neighbours are averaged.
  own_k1: 6        # camera: the same two numbers, in the image's camera and in the others.
  other_k1: 21     # null, here or for k1, reads that length from the data at each generation.
  own_k2: 2
  other_k2: 4
  first_k2: null   # camera: [own_k2, other_k2] for the first epoch, if they differ.
  pairs: false     # true: each individual has two images, so join mutual nearest neighbours only.
                   # null: with jaccard=camera and several cameras, decide from the data.
  adapt: false     # Count a burst of frames as one view, and drop strangers in one camera's lists.
  instances: 16    # Images of one memory row that stand together in a batch.
  temperature: 0.05
  momentum: 0.1    # The old row's weight in a memory update.
