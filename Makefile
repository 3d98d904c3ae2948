CARGO ?= cargo

# AWS=0 leaves out the AWS provider, whose SDK takes longer to compile than all the rest.
ifeq ($(AWS),0)
PACKAGES := --locked --workspace --exclude tenon-provider-aws --no-default-features
else
PACKAGES := --locked --workspace --features tenon-e2e/aws
endif

BUILD_ALL = $(CARGO) build $(PACKAGES) --all-targets
# Clippy lints the workspace as it compiles it. `cargo clippy` would go through every dependency a second time.
# With CLIPPY=1, `make test` shares this build.
WITH_CLIPPY := env RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings

# An end-to-end test waits for much of its time. Many more at once would make the controller miss its deadlines.
export RUST_TEST_THREADS ?= $(shell echo $$(($$(nproc) * 2)))

TARGET_DIRECTORY = $(shell $(CARGO) metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
TENON = "$(TARGET_DIRECTORY)/debug/tenon"

.PHONY: help demo test e2e soak lint crds dist programs build-demo
.PHONY: bench bench-busy bench-plans bench-consolidate bench-index bench-live bench-solver build-bench
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-5s %s\n", $$1, $$2 }' Makefile

demo: programs build-demo ## Watch pods get nodes on a throw-away control plane; KEEP=1 leaves it up
	@hack/demo $(TENON) $(if $(filter-out 0,$(KEEP)),--keep)

test: ## Run every test, the end-to-end ones included; AWS=0 skips the AWS provider
	@status=0; \
	python3 -m unittest discover --start-directory hack --top-level-directory . || status=1; \
	python3 -m hack.run_tests --set-up hack/programs -- $(if $(filter 1,$(CLIPPY)),$(WITH_CLIPPY)) $(BUILD_ALL) || status=1; \
	exit $$status

e2e: programs ## Run the end-to-end tests; T=word picks some by name
	$(CARGO) build $(PACKAGES) --bin tenon --test e2e
	$(CARGO) test $(PACKAGES) --test e2e -- $(T)

lint: ## Check formatting, lints, import cycles and that the chart's CRDs are current
	$(CARGO) fmt --all --check
	hack/lint-scripts
	$(WITH_CLIPPY) $(BUILD_ALL)
	hack/crds $(TENON) --check
	python3 -m hack.import_cycles crates/* examples/* test

crds: build-demo ## Regenerate the chart's CRDs from the Rust types
	hack/crds $(TENON)

dist: ## Build a release archive in dist/; AWS=0 leaves out the AWS provider
	$(CARGO) build --locked --release --package tenon $(if $(filter 0,$(AWS)),--no-default-features)
	@hack/dist "$(TARGET_DIRECTORY)/release/tenon"

# One choice of packages gives one choice of features, and so the soak and the benchmarks share a build.
MEASURED := --locked --no-default-features --package tenon --package tenon-bench --package tenon-simulation
SIMULATE = "$(TARGET_DIRECTORY)/release/tenon-simulation"

# The benchmarks have a default of their own for SEEDS.
soak: SEEDS = 10000
soak: REPLAY_SEEDS = 200
soak: programs build-bench ## Simulate faults on SEEDS seeds, 10,000 by default, and test the replay; SEED=n reruns one
ifdef SEED
	@$(SIMULATE) replay $(SEED)
else
	@$(SIMULATE) soak $(SEEDS)
	@$(SIMULATE) churn 6
	TENON_SEEDS=0..$(REPLAY_SEEDS) $(CARGO) test --locked --package tenon-e2e --test e2e -- replay:: --nocapture
endif

# docs/performance.md describes these variables and targets.
SCENARIOS ?= services-200 uniform-1k reserved-1k unique-2k services-3k committed-3k tenants-3k diverse-5k gpu-8k \
  gpu-claims-8k services-10k diverse-20k services-100k
SEEDS ?= 1 2 3
BUSY ?= busy-400 busy-spot-400 busy-teams-400 busy-slow-400 busy-daemon-400 busy-day-400
FLEETS ?= half-empty-500 half-empty-5k
LIVE ?= services-3k tenants-3k
BENCH = "$(TARGET_DIRECTORY)/release/tenon-bench"
BENCH_FILES = $(TARGET_DIRECTORY)/bench
bench_files = $(foreach name,$1,$(2:%=$(name)-seed%.yaml))

bench: bench-busy bench-plans bench-consolidate bench-index bench-solver bench-live ## Measure bills, time and memory; PEER=file adds Karpenter

bench-busy: build-bench
	@$(BENCH) generate "$(BENCH_FILES)" $(BUSY) $(SEEDS:%=--seeds %) >/dev/null
	@cd "$(BENCH_FILES)" && $(BENCH) busy $(call bench_files,$(BUSY),$(SEEDS)) -- $(FLAGS)

bench-plans: build-bench
	@$(BENCH) generate "$(BENCH_FILES)" $(SCENARIOS) $(SEEDS:%=--seeds %) >/dev/null
	@cd "$(BENCH_FILES)" && $(BENCH) plans $(call bench_files,$(SCENARIOS),$(SEEDS)) -- $(FLAGS)

bench-consolidate: build-bench
	@$(BENCH) generate "$(BENCH_FILES)" $(FLEETS) >/dev/null
	@cd "$(BENCH_FILES)" && $(BENCH) plans --runs 3 $(call bench_files,$(FLEETS),1) -- --consolidate $(FLAGS)

bench-index: build-bench
	@$(BENCH) index
	@$(BENCH) leader

bench-live: programs build-bench
	@$(BENCH) generate "$(BENCH_FILES)" $(LIVE) >/dev/null
	@set -e; for name in $(LIVE); do \
	  live() { $(BENCH) live "$(BENCH_FILES)/$$name-seed1.yaml" $(if $(SETTLE),--settle $(SETTLE) --halve) "$$@"; }; \
	  live; live -- --hold off; $(if $(PEER),live --peer "$(PEER)";) \
	done >"$(BENCH_FILES)/live.jsonl"
	@$(BENCH) report "$(BENCH_FILES)/live.jsonl" --chart "$(BENCH_FILES)/live.svg"

bench-solver:
	$(CARGO) bench $(MEASURED) --bench criterion -- $(T)

build-bench:
	$(CARGO) build --release $(MEASURED)

programs:
	@hack/programs >/dev/null

build-demo:
	$(CARGO) build --locked --package tenon --no-default-features
