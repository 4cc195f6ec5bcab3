# Options and their defaults are declared in Python, on each component: see `mcsx plugins NAME`.
defaults:
  - mcsx_settings
  - dataset: breast_cancer
  - ensemble: adaboost
  - learner: stump
  - selector: null
  - combiner: vote
  - protocol: kfold
  - metrics: default
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  # mcsx writes its own files, and only once the input has been checked.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: .
  job:
    chdir: false
  help:
    app_name: mcsx
    template: |-
      mcsx: why a classifier ensemble works, which members it needs and where it breaks.

        mcsx ensemble=adaboost combiner=vote           one run
        mcsx -m ensemble=adaboost,bagging              a sweep
        mcsx dataset=file dataset.path=FILE dataset.target=COLUMN
        mcsx read FILE                                 how a file of predictions is read
        mcsx audit FILE --target COLUMN --keep 5       what to keep of your models, and how to combine it
        mcsx consensus FILE                            labels from a panel, with few true ones or none
        mcsx apply RECOMMENDATION FILE                 use a saved recommendation on new predictions
        mcsx ui                                        the curves in MLflow
        mcsx compare                                   tables and tests across runs
        mcsx log FOLDER                                log results to MLflow later
        mcsx cache [--clear]                           the cache of members' predictions
        mcsx plugins [NAME]                            the components, and what their options mean
        mcsx check PLUGIN                              test a plugin

      Choose with group=option:

      $APP_CONFIG_GROUPS

      Set with key=value (choices before --help show their own options):

      $CONFIG
      Each command has its own --help; --hydra-help shows Hydra's flags.
