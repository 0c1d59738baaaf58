# python -m reid.evaluate run=DIR | features=FILE.npz | model=NAME: write metrics.json.
# Without run= or features=, training's arguments name an untrained model to score as a baseline.
defaults: [train, _self_]

out: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
run: null       # A finished run. It is scored on its own dataset, unless +dataset= names another.
features: null  # Or an .npz with features, identities, and optionally cameras and split.
tests: null     # With run: several test sets, as in [market,cuhk03:labeled,vehicleid:800,mine.csv].
draws: null     # Average over so many galleries, each of one random image for each identity. 0 keeps
                # the split as it is. null is 10 for vehicleid, as its protocol has it, and else 0.
flip: false     # With run: average each image's feature with its mirror image's.
centre: false   # Standardise the features within each camera, over all the images scored.
marks: false    # Rank by the features and local marks together. It needs the images.
time: false     # Rank by when the images were taken too. Most papers' scores use no time.
rerank: false   # k-reciprocal re-ranking.
threshold: null # For BAKS and BAUS: the similarity below which a query is called new ...
false_match_rate: null  # ... or this rate on the gallery. null is 0.01, where some queries are of
                        # unknown individuals or the gallery has up to 5,000 images.
batch_size: 64
