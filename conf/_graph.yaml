graph:
  backend: faiss    # faiss or torch. Where FAISS cannot serve, torch does, with a warning.
  search: auto      # exact, approximate, or auto: exact up to 50,000 images (500,000 on CUDA).
  recall: 0.97      # An approximate search tries harder until a sample shows this recall.
  enrich: false     # Build the graph on features standardised per camera, with colour added.
  whiten: 5         # With enrich, in training: shrink directions whose variance is over this many
                    # times the mean. null turns that off.
  colour: 0.8       # With enrich: colour's share of the similarity at the first step ...
  colour_fade: 0.6  # ... falling to 0 over this share of the run.
  aids_until: null  # From this step on, the graph takes neither colour nor whitening.
  scenes: 8         # With enrich, in training, with one camera or none: sort the images into up
                    # to this many scenes, which stand in for cameras. 0 turns that off.
  marks: auto       # Match local marks, such as spots and stripes: true, false, or auto: if the ...
  marks_from: 256   # ... images' usual side is this many pixels, and the marks cross cameras.
  time: auto        # Weigh when images were taken: auto, with several cameras; true, with one
                    # camera too; or false.
  upright: true     # Marks are matched without turning them; false is for views from above.
