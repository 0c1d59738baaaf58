# python -m reid.review run=DIR questions=N: write questions.csv and review.html.
defaults: [_command, _graph, _grouping, _self_, dataset: demo, method: camera_proxy]

questions: 100  # How many pairs to ask about.
sample: true    # Let some be a fair sample, from which reid.cluster estimates its precision.
