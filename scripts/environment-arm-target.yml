name: weft-arm-target
channels:
  - conda-forge
dependencies:
  - libhwy>=1.3
