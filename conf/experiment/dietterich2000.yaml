# @package _global_
# Dietterich's question (2000): does boosting lose to bagging as label noise grows, and what happens to diversity?
defaults:
  - override /learner: tree
  - override /metrics: [decomposition, diversity]

ensemble:
  size: 50
# Leaves of a few rows stand in for C4.5's pruning. A tree that fits every row would end boosting at once.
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
