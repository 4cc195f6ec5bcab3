# @package _global_
# The example and figure 1 of Hu and Damper (2006), with the paper's centres, δ, weights and tail bound.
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
