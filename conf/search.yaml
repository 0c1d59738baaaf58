# python -m reid.search run=DIR query=PATH gallery=PATH: write matches.csv and matches.html.
defaults: [_command, _images, _self_]

query: null             # As images= of reid.embed, or a feature file.
gallery: null           # The same. With index=, its new images are added to the index.
index: null             # The gallery's saved index; null writes a new one to out/index.npz.
folder_names: auto      # Take the gallery's folders as names. auto does so if it has no others,
                        # unless they look like dates, cameras, memory cards or views.
top: 10                 # Matches for each query.
false_match_rate: null  # Mark queries as same or new, with this share of strangers marked same.
miss_rate: null         # The share of known individuals that may be marked new; null is 0.01.
per: query              # Count false matches for each query, or for each pair of images.
calibration: null       # Labelled images for that threshold; null uses the gallery.
threshold: null         # Or the similarity from which a query is the same as its match.
marks: auto             # Rank by the features and local marks together. It needs the images.
                        # auto does so if the run's graph did, unless you give a threshold.
time: false             # Rank by when the images were taken too.
backend: faiss          # faiss or torch
