# @package _global_
method:
  jaccard: plain   # plain, or camera: separate lists within and across cameras.
  eps: 0.6         # DBSCAN's radius in Jaccard distance. Larger gives fewer, larger clusters.
                   # null groups by linkage instead, which reads only the next four settings.
  join: null       # Linkage: the least closeness of two groups that are joined, from 0 to 1.
                   # Larger gives more, purer groups. null reads it from the data.
  k1: 30           # plain, or one camera: the length of the neighbour lists.
  own_k1: 6        # camera: the same, in the image's camera and in the others. With null for k1 or
  other_k1: 21     # other_k1, linkage reads the length from the data, and DBSCAN takes 20 or 11.
                   # Linkage does not train on a group of one camera that has at most own_k1 images.
  min_samples: 4   # DBSCAN's least neighbourhood, the image itself included.
  k2: 6            # How many neighbours the Jaccard distance averages, for each of the three lists.
  own_k2: 2
  other_k2: 4
  first_k2: null   # camera: [own_k2, other_k2] for the first epoch, if they differ.
  instances: 16    # Images of one memory row that stand together in a batch.
  temperature: 0.05
  momentum: 0.1    # The old row's weight in a memory update.
