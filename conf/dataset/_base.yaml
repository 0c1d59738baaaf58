root: ${oc.env:REID_DATA,./data}  # The dataset's folder or one above it; for csv, the file.
preset: people       # people, vehicles or animals: the input size and the mirror flip.
cache: ${oc.env:REID_CACHE,null}  # Where image stores go; null is the user's cache folder.
every: 1             # Keep every n-th identity of each split, for quick experiments ...
offset: 0            # ... starting with this one.
validation: false    # Score on held-out training identities, not the test split. Tune with this.
holdout: 0.2         # The share of identities held out when there is no split to score on.
max_unreadable: 0.1  # Stop before training if more than this share of images is unreadable.
cameras: true        # Let training use camera labels.
tracks: true         # Let training treat the images of one track as one individual.
camstyle: false      # Train on bounding_box_train_camstyle/ too, where it exists.
pattern: null        # folder: a regular expression with the groups identity, camera, track, split.
columns:             # csv: the file's names for our columns, where they differ.
  {path: null, identity: null, camera: null, track: null, split: null,
   left: null, top: null, width: null, height: null, box: null}
mot: null            # mot: the tracker's file; null looks beside the clip and in gt/gt.txt.
stride: 5            # mot: keep every n-th box of a track.
min_score: null      # mot: drop boxes with a lower score; null drops only those with 0.
