# @package _global_
# Ask the question of Dietterich (2000): as label noise grows, does boosting become worse than bagging, and how does
# the members' diversity change?
defaults:
  - override /learner: tree
  - override /metrics: [decomposition, diversity]

ensemble:
  size: 50
# A minimum leaf size replaces the pruning of the paper's C4.5 trees. Without a limit, the first tree would fit every
# training row, and boosting would stop after that tree.
learner:
  min_samples_leaf: 5
protocol:
  folds: 5
  repeats: 1
report:
  figures: [png, pdf]
  names: {adaboost: AdaBoost, bagging: Bagging}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: iris,wine,breast_cancer,digits
      ensemble: adaboost,bagging
      protocol.label_noise: 0,0.05,0.1,0.2
