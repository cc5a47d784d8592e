name: weft-monitoring
channels:
  - conda-forge
dependencies:
  - python=3.12
  - tensorboard=2.20
  - prometheus_client=0.23
