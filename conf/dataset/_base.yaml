defaults: [/_reading@_here_, _self_]

root: ${oc.env:REID_DATA,./data}  # The dataset's folder or one above it; or its list or JSON file.
preset: people       # The kind of subject; the run's preset= outranks it.
variant: null        # cuhk03: detected or labeled. vehicleid: 800, 1600 or 2400 test identities.
                     # veri_wild: 3000, 5000 or 10000. null is the first.
cache: ${oc.env:REID_CACHE,null}  # Where image stores go; null is the user's cache folder.
every: 1             # Keep every n-th identity of each split, for quick experiments ...
offset: 0            # ... starting with this one.
validation: false    # Score on held-out training identities, not the test split. Tune with this.
holdout: 0.2         # The share of identities held out when there is no split to score on.
max_unreadable: 0.1  # Stop before training if more than this share of images is unreadable.
cameras: true        # Let training use camera labels.
tracks: true         # Let training treat the images of one track as one individual.
tracks_apart: true   # Let it treat tracks that share a frame as different ones.
boxes_apart: true    # Treat boxes that lie apart in one photo as different individuals.
mend: true           # mot: cut tracks where their subject changes, and link the pieces.
track_holdout: 0.1   # With tracks but no identities: the share of tracks held out for a score.
labelled: 1.0        # For experiments with train.labels: the share of identities that keep theirs.
camstyle: false      # Train on bounding_box_train_camstyle/ too, where it exists.
stride: 2            # mot: keep every n-th box of a track.
