defaults:
  - _command
  - _graph
  - _self_
  - dataset: demo

run: null       # A finished run. It is scored on its own dataset, unless +dataset= names another.
features: null  # Or an .npz with features, identities, and optionally cameras and split.
flip: false     # With run: average each image's feature with its mirror image's.
centre: false   # Standardise the features within each camera, over all the images scored.
rerank: false   # k-reciprocal re-ranking.
batch_size: 64

hydra:
  help:
    header: "python -m reid.evaluate run=DIR | features=FILE.npz: write metrics.json."
