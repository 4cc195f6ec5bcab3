# @package _global_
# Ask the question of Ovadia et al. (2019): does a deep ensemble know when its inputs have shifted? Ten small neural
# networks differ only in their seeds. Each fit is scored on clean digits, on noisy ones and on some with missing pixels.
defaults:
  - override /dataset: digits
  - override /ensemble: seeds
  - override /learner: mlp
  - override /combiner: sum
  - override /metrics: shift

ensemble:
  size: 10
protocol:
  folds: 3
  repeats: 1
metrics:
  shift:
    noise: [0.5, 1, 2]
    missing: [0.5]
