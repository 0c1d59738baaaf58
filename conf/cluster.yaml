# python -m reid.cluster run=DIR | features=FILE.npz: find the individuals.
defaults: [_command, _graph, _grouping, _self_, dataset: demo, method: camera_proxy]

known: null       # An earlier catalogue to go on with; null goes on with any that is in out.
regroup: false    # Let the model group anew the individuals that nobody has edited or named.
occasion: day     # A column of captures.csv: day, month or year.
preview: []       # Values of eps or tau to compare on one search, such as [0.4,0.5,0.6].
catalogue: false  # Write catalogue.html for a feature file too, from its paths.
truth: null       # Tracked clips: a MOT file of the truth, or a folder of them, for IDF1.
truth_classes: null  # Those to score, such as [3,4]. null takes MOTChallenge's pedestrians, or else all.
visit_gap: null   # Tracked clips: a loss of more seconds ends a visit. null is the catalogue's last, or 5.
video: false      # Tracked clips: write each one with its numbers drawn, in videos/.
