CARGO ?= cargo

# AWS=0 leaves out the AWS provider, whose SDK takes longer to compile than all the rest.
ifeq ($(AWS),0)
PACKAGES := --locked --workspace --exclude tenon-provider-aws --no-default-features
else
PACKAGES := --locked --workspace
endif

TARGET_DIRECTORY = $(shell $(CARGO) metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
TENON = "$(TARGET_DIRECTORY)/debug/tenon"

.PHONY: help demo test e2e lint crds programs build-demo build-tests
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-5s %s\n", $$1, $$2 }' Makefile

demo: programs build-demo ## Watch pods get nodes on a throw-away control plane; KEEP=1 leaves it up
	@hack/demo $(TENON) $(if $(filter-out 0,$(KEEP)),--keep)

test: programs ## Run every test, the end-to-end ones included; AWS=0 skips the AWS provider
	$(CARGO) test $(PACKAGES) --no-fail-fast

e2e: programs build-tests ## Run the end-to-end tests; T=word picks some by name
	$(CARGO) test $(PACKAGES) --test e2e -- $(T)

lint: ## Check formatting, lints and that the chart's CRDs are current
	$(CARGO) fmt --all --check
	hack/lint-scripts
	$(CARGO) clippy $(PACKAGES) --all-targets -- -D warnings
	@$(MAKE) --no-print-directory build-tests
	hack/crds $(TENON) --check

crds: build-demo ## Regenerate the chart's CRDs from the Rust types
	hack/crds $(TENON)

programs:
	@hack/programs >/dev/null

build-demo:
	$(CARGO) build --locked --package tenon --no-default-features

# This also builds tenon. `cargo build` would choose other features, and so compile the dependencies a second time.
build-tests:
	$(CARGO) test $(PACKAGES) --no-run --quiet
