# `make SYSTEM=1 ...` uses the system's compiler and libraries, and not conda-forge's in .conda.
# `make quickstart DATA=folder` trains on that folder. `make bench ARGS=--help` lists the benchmark's options.
# `make fuzz ARGS="60 safetensors"` runs that fuzzer, or else each, for that many seconds.
# `make soak ARGS="--seconds 60"` sets 64 clients on the server. `make thread` does so under ThreadSanitizer.
# `make install PREFIX=folder` installs there, or else in ~/.local. `make package` makes an archive of the same.

.PHONY: build install package wheel gpu tpu s3-server quickstart lint format clean
.PHONY: test examples-test fetch-test package-test test-python test-python-git crash-test check-arm check-monitoring
.PHONY: sanitize thread soak fuzz
.PHONY: bench bench-accelerator bench-cluster bench-data bench-experts bench-checkpoint bench-report bench-serve bench-post-train
.NOTPARALLEL:

# Many shells have a $DATA or $ARGS of their own. Only the command line may set these.
DATA =
ARGS =
PREFIX = $(HOME)/.local

build:
	@scripts/with-env scripts/build release weft

install: export WEFT_PREFIX = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: build
	@scripts/with-env cmake --install build --prefix "$${WEFT_PREFIX:?PREFIX is empty}" >/dev/null
	@echo "Installed $$DESTDIR$$WEFT_PREFIX/bin/weft"

package: build
	@scripts/with-env scripts/package

# Each installs the maker's PJRT plugin where Weft finds it.
gpu tpu:
	@scripts/install-plugin $@

# For the tests of object stores.
s3-server:
	@scripts/setup-env scripts/environment-s3.yml .conda-s3

test:
	@scripts/with-env scripts/test release

examples-test: build
	@scripts/with-env tests/install/examples.sh

# A whole build of the last commit.
fetch-test:
	@scripts/with-env tests/install/examples.sh "file://$$PWD" $$(git rev-parse HEAD)

# It needs root and debootstrap.
package-test: build
	@archive=$$(scripts/with-env scripts/package) && tests/install/bare_debian.sh $$archive $(ARGS)

# For PYTHON, or else python3.
wheel:
	@scripts/wheel

test-python:
	@scripts/test-python wheel $(ARGS)

test-python-git:
	@scripts/test-python git $(ARGS)

crash-test:
	@scripts/with-env scripts/build release weft cli_test
	@scripts/with-env build/bin/cli_test --gtest_also_run_disabled_tests --gtest_filter='Crash.DISABLED_*:Durability.DISABLED_*'

# TensorBoard and Prometheus's client read a run.
check-monitoring: build
	@scripts/setup-env scripts/environment-monitoring.yml .conda-monitoring
	@.conda-monitoring/bin/python tests/clients/monitoring_client.py

# Cross-compiles the CPU back end for aarch64, and tests it under QEMU. ARGS filters the tests.
check-arm:
	@scripts/with-env scripts/check-arm "$$ARGS"

sanitize:
	@scripts/with-env scripts/test sanitize

thread:
	@scripts/with-env scripts/build thread weft
	@python3 tests/clients/soak.py --sanitized --program build-thread/bin/weft $(ARGS)

soak: build
	@python3 tests/clients/soak.py $(ARGS)

fuzz:
	@scripts/with-env scripts/fuzz $(ARGS)

quickstart: build
	@scripts/quickstart "$$DATA"

bench:
	@scripts/with-env scripts/build release weft weft_matmul_bench
	@python3 bench/run.py $(ARGS)
	@$(if $(ARGS),,python3 bench/experts.py)

bench-experts: build
	@python3 bench/experts.py $(ARGS)

bench-accelerator:
	@scripts/with-env scripts/build release weft weft_stablehlo_bench
	@python3 bench/run.py --accelerator $(ARGS)

bench-serve: build
	@python3 bench/serve.py $(ARGS)

bench-post-train: build
	@python3 bench/post_train.py $(ARGS)

bench-cluster: build
	@scripts/with-env python3 bench/cluster.py $(ARGS)

bench-data: build
	@python3 bench/data.py $(ARGS)

bench-report: build
	@python3 bench/report_page.py $(ARGS)

bench-checkpoint:
	@scripts/with-env scripts/build release weft_checkpoint_bench
	@build/bin/weft_checkpoint_bench bench/workloads/smol135m.yml base_num_decoder_layers=4 max_target_length=128 $(ARGS)

lint:
	@scripts/lint

format:
	@scripts/format

# Runs in out/ and the environments stay.
clean:
	rm -rf build build-sanitize build-thread build-fuzz build-arm
