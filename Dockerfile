# Any image with Python 3.11 or later, and its venv module, will do.
ARG BASE=python:3.13-slim

# Numba's cache is kept per processor model. Naming a common one lets every machine use the kernels compiled here.
# hadolint ignore=DL3006
FROM ${BASE} AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3

# hadolint ignore=DL3006
FROM ${BASE} AS base-arm64
ENV NUMBA_CPU_NAME=generic

# hadolint ignore=DL3006
FROM base-${TARGETARCH:-amd64} AS base
ENV NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/var/cache/bellwright PATH=/opt/bellwright/bin:$PATH

FROM base AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY solver solver
COPY service service
RUN python3 -m venv /opt/bellwright \
    && /opt/bellwright/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/bellwright/bin/python -c "from bellwright_service.pool.worker.warm_up import warm_up; warm_up()"

FROM base
RUN useradd --uid 10001 --create-home bellwright && install -d -o bellwright /data
COPY --from=build /opt/bellwright /opt/bellwright
# Numba reads a cache only if it may also write there.
COPY --from=build --chown=10001 /var/cache/bellwright /var/cache/bellwright
USER 10001
ENV BELLWRIGHT_HOST=0.0.0.0 BELLWRIGHT_PORT=8000 BELLWRIGHT_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['BELLWRIGHT_PORT'])); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"]
CMD ["bellwright", "serve"]
