# From the root of the repository:
#   docker build -f docker/Dockerfile --target cpu -t gpuseg:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gpuseg:cuda .
# Add --build-arg EXTRAS=ray for the nodes of a cluster, or CUDA=cuda12 for a driver before 580.

FROM python:3.14-slim-trixie AS base
RUN useradd --create-home --uid 1000 gpuseg && install -d -o gpuseg -g gpuseg /data
ENV PATH=/opt/gpuseg/bin:$PATH
WORKDIR /data

FROM base AS cpu-build
ARG EXTRAS=""
COPY . /source
RUN sh /source/docker/install.sh /opt/gpuseg "$EXTRAS"

# CuPy and the CUDA compiler come as wheels and the driver from the host: no CUDA base is needed.
FROM base AS cuda-build
ARG CUDA=cuda13
ARG EXTRAS=""
COPY . /source
RUN sh /source/docker/install.sh /opt/gpuseg "$CUDA${EXTRAS:+,$EXTRAS}"

FROM base AS cuda
COPY --from=cuda-build /opt/gpuseg /opt/gpuseg
# Without `video` there is no hardware decoding. The kernel cache must suit any --user.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video \
    CUPY_CACHE_DIR=/tmp/cupy
USER 1000:1000
ENTRYPOINT ["gpuseg"]

FROM base AS cpu
COPY --from=cpu-build /opt/gpuseg /opt/gpuseg
USER 1000:1000
ENTRYPOINT ["gpuseg"]
