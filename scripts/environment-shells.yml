name: weft-shells
channels:
  - conda-forge
dependencies:
  - zsh=5
  - fish=4
