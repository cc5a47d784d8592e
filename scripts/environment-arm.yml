name: weft-arm
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=15.2
