# python -m reid.search run=DIR query=PATH gallery=PATH: write matches.csv and matches.html.
defaults: [_command, _images, _self_]

query: null             # As images= of reid.embed, or a feature file.
gallery: null           # The same. With index=, its new images are added to the index.
index: null             # The gallery's saved index; null writes a new one to out/index.npz.
top: 10                 # Matches for each query.
false_match_rate: null  # Mark queries as same or new, with this share of strangers marked same.
miss_rate: null         # The share of known individuals that may be marked new; null is 0.01.
per: query              # Count false matches for each query, or for each pair of images.
calibration: null       # Labelled images for that threshold; null uses the gallery.
threshold: null         # Or the similarity from which a query is the same as its match.
marks: false            # Rank by the features and local marks together. It needs the images.
backend: faiss          # faiss or torch
