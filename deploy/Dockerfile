# Untested: no container engine has built or run this. It serves on the CPU.
#   docker build -f deploy/Dockerfile -t weir .
#   docker run -p 8080:8080 -e WEIR_API_KEY -v weir:/data weir Qwen/Qwen3.5-4B
# Both images listen on every address of their container, so they need a key or --no-api-key.

FROM debian:12-slim AS build
WORKDIR /src
COPY scripts scripts
RUN bash -c 'source scripts/setup.sh && install_packages build package'
COPY . .
RUN cmake --preset release && cmake --build --preset release && cpack --preset release

# The router of kubernetes.yaml: docker build --target router -t weir-router
FROM python:3.11-slim AS router
RUN pip install --no-cache-dir vllm-router==0.1.17
COPY deploy/cluster.py /usr/local/bin/weir-cluster
USER 10001
ENTRYPOINT ["weir-cluster", "--host", "0.0.0.0"]

FROM debian:12-slim
RUN --mount=from=build,source=/src/build/packages,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends /packages/weir_*.deb && \
    rm -rf /var/lib/apt/lists/* && install -d -o 10001 /data
USER 10001
ENV HF_HOME=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["weir", "serve", "--host", "0.0.0.0"]
