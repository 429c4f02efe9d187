# Two images, `--target cpu` and `--target gpu`, around the same programs. See docs/deploying.md.

# Debian 12, or an image made from it.
ARG BASE_IMAGE=debian:12-slim

# CUDA's headers, NVRTC, cuBLAS and NCCL, from NVIDIA's wheels. The driver comes from the host.
FROM ${BASE_IMAGE} AS cuda
COPY scripts/requirements/cuda.txt scripts/requirements/nccl.txt /tmp/
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends python3-pip \
 && pip install --quiet --no-cache-dir --no-deps --root-user-action ignore \
      --target /wheels --requirement /tmp/cuda.txt --requirement /tmp/nccl.txt \
 && mkdir -p /cuda/headers /cuda/runtime/lib /cuda/runtime/licenses \
 && cd /wheels/nvidia/cu13 \
 && mv ../nccl/include/nccl.h include/ \
 && mv include /cuda/headers/ \
 && mv lib/libnvrtc.so.13 lib/libnvrtc-builtins.so.13* lib/libcublas.so.13 lib/libcublasLt.so.13 \
      ../nccl/lib/libnccl.so.2 /cuda/runtime/lib/ \
 && mv /wheels/nvidia_cublas-*.dist-info /wheels/nvidia_cuda_nvrtc-*.dist-info \
      /wheels/nvidia_nccl_cu13-*.dist-info /cuda/runtime/licenses/ \
 && rm -r /wheels

FROM ${BASE_IMAGE} AS toolchain
COPY scripts/lib/setup.sh /src/scripts/lib/
RUN bash -ec 'source /src/scripts/lib/setup.sh; install_packages "${BUILD_PACKAGES[@]}" patchelf'
COPY --from=cuda /cuda/headers /usr/local/cuda

# The release archive holds only the libraries that the programs load, with their licences.
FROM toolchain AS build
COPY . /src
RUN --mount=type=cache,id=gradwire-ccache,target=/ccache \
    cd /src \
 && export CCACHE_DIR=/ccache \
 && cmake --preset release -DGRADWIRE_BUILD_TESTS=OFF \
      -DGRADWIRE_CUDA_LIBRARY_DIR=/usr/local/cuda/lib \
 && bash -ec 'source scripts/lib/setup.sh; has_nccl; build_targets bin/gradwire-server bin/gradwire' \
 && python3 scripts/lib/release_archive.py build/release \
 && mkdir /opt/gradwire \
 && tar --extract --file build/release/*.tar.gz --strip-components 1 --directory /opt/gradwire \
 && rm -r build

FROM ${BASE_IMAGE} AS runtime
RUN groupadd --gid 10001 gradwire \
 && useradd --uid 10001 --gid gradwire --no-log-init --home-dir /nonexistent \
      --shell /usr/sbin/nologin gradwire \
 && install --directory --owner gradwire --group gradwire --mode 700 /var/lib/gradwire \
      /var/cache/gradwire \
 && ln --symbolic /opt/gradwire/bin/gradwire-server /opt/gradwire/bin/gradwire /usr/local/bin/
COPY --from=build /opt/gradwire /opt/gradwire
# On these addresses the server starts only with TLS and authentication, or with --allow-insecure.
ENV GRADWIRE_LISTEN=0.0.0.0:50051 \
    GRADWIRE_METRICS_LISTEN=0.0.0.0:9464 \
    GRADWIRE_STATE_DIR=/var/lib/gradwire
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/gradwire
EXPOSE 50051 9464
# The start period is for loading saved state.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["gradwire-server", "--probe"]
ENTRYPOINT ["gradwire-server"]

FROM runtime AS gpu
COPY --from=cuda /cuda/runtime /usr/local/cuda
# NVIDIA's container runtime reads the first three. Some clusters mount the driver in
# /usr/local/nvidia instead.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0" \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/cuda/lib \
    GRADWIRE_KERNEL_CACHE_DIR=/var/cache/gradwire/kernels

FROM runtime AS cpu
ENV GRADWIRE_DEVICE=cpu
