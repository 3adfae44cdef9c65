# Any base with a shell, python3 (3.11 or later), venv and glibc will do. Every dependency has wheels for
# amd64 and arm64, so nothing here names an architecture or needs a compiler.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS wheel
# For a mirror (--index-url URL) or a folder of wheels (--no-index --find-links DIR).
ARG PIP_OPTIONS=""
RUN python3 -m venv /opt/build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY operator operator
RUN /opt/build/bin/pip wheel ${PIP_OPTIONS} --no-deps --wheel-dir /dist . \
 && python3 -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
        print(*project["dependencies"], *project["optional-dependencies"]["mpi"], sep="\n")' \
        < pyproject.toml > requirements.txt
COPY plugin plugin
RUN /opt/build/bin/pip install ${PIP_OPTIONS} --no-deps --no-compile --target /plugin ./plugin

FROM ${BASE_IMAGE}
ARG PIP_OPTIONS=""
# The dependencies have a layer of their own, which a change to the source leaves alone.
COPY --from=wheel /src/requirements.txt /src/constraints.txt /opt/trimtab/
RUN python3 -m venv /opt/trimtab/venv \
 && /opt/trimtab/venv/bin/pip install ${PIP_OPTIONS} --no-cache-dir --only-binary :all: \
        --requirement /opt/trimtab/requirements.txt --constraint /opt/trimtab/constraints.txt

# Kernels built for a generic CPU run on every node of this architecture. Numba reads only a cache that it can also
# write, so the `trimtab` on PATH copies them to /tmp first; that works for any user id on a read-only root.
ENV NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/tmp/trimtab-kernels PYTHONUNBUFFERED=1
COPY --from=wheel /dist /opt/trimtab/dist
RUN /opt/trimtab/venv/bin/pip install --no-cache-dir --no-index --no-deps /opt/trimtab/dist/*.whl \
 && NUMBA_CACHE_DIR=/opt/trimtab/kernels /opt/trimtab/venv/bin/python -m trimtab.tasks.warm_up \
 && chmod -R a+rX /opt/trimtab/kernels \
 && printf '%s\n' '#!/bin/sh' \
        'cp -Rn /opt/trimtab/kernels/. "$NUMBA_CACHE_DIR" 2>/dev/null' \
        'exec /opt/trimtab/venv/bin/trimtab "$@"' > /usr/local/bin/trimtab \
 && chmod 755 /usr/local/bin/trimtab \
 && echo 'trimtab:x:65532:65532::/tmp:/usr/sbin/nologin' >> /etc/passwd

# An init container runs `cp -R /opt/trimtab/plugin/. DIR` to give the plugin to an engine's image, on PYTHONPATH.
COPY --from=wheel /plugin /opt/trimtab/plugin

LABEL org.opencontainers.image.title="Trimtab" \
      org.opencontainers.image.description="A Kubernetes operator that tunes clusters for large mixture-of-experts models" \
      org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
ENTRYPOINT ["trimtab"]
CMD ["--help"]
