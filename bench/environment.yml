name: weft-bench
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - transformers=5.17
  - gxx=15.3  # torch.compile builds C++.
  - pip
  - pip:  # conda-forge's JAX is some releases behind.
      - jax==0.12.1
      - optax==0.2.9
      - peft==0.22.*
      - trl==1.20.*
