name: weft-bench-data
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - datasets==5.2.0
      - tokenizers==0.23.3
