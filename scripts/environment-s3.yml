name: weft-s3
channels:
  - conda-forge
dependencies:
  - seaweedfs=4.18
