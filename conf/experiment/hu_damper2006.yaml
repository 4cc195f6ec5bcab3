# @package _global_
# Reproduce the example and figure 1 of Hu and Damper (2006), whose "no panacea" theorem says that a combiner fails on
# some data. The centres, the radius δ, the weights and the tail bound are the paper's.
defaults:
  - override /ensemble: hu_damper2006
  - override /combiner: sum
  - override /protocol: resubstitution
  - override /metrics: no_panacea

metrics:
  no_panacea:
    centres: [[-1, -1], [1, 1]]
    radius: 1
    training_mass: paper
    tail: chernoff
    samples: 1000000

report:
  figures: [png, pdf]
