# The builder's Debian release must not be newer than the final image's, whose C library the binary uses.
ARG BUILDER=rust:1.95-bookworm
ARG BASE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILDER} AS build
# Reported by karpenter_build_info.
ARG TENON_COMMIT=""
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release --package tenon && cp target/release/tenon /tenon

FROM ${BASE}
COPY --from=build /tenon /usr/local/bin/tenon
COPY LICENSE /usr/share/doc/tenon/LICENSE
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tenon"]
CMD ["controller"]
