# From the project's root: docker build -f deploy/container/Dockerfile -t softsensor:0.1.0 .

FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/softsensor UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY softsensor softsensor
RUN uv sync --frozen --no-cache --no-default-groups --no-editable \
    --extra opcua --extra mqtt --extra dask

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 softsensor \
    && useradd --uid 10001 --gid 10001 --no-log-init --no-create-home softsensor \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/softsensor /var/cache/softsensor
COPY --from=build /opt/softsensor /opt/softsensor
# With a read-only root, mount something writable on numba's cache, or each process compiles anew.
ENV PATH=/opt/softsensor/bin:$PATH NUMBA_CACHE_DIR=/var/cache/softsensor
USER 10001:10001
VOLUME /var/lib/softsensor
EXPOSE 5550 5551 5552 8551
ENTRYPOINT ["softsensor"]
CMD ["run", "/etc/softsensor/softsensor.toml"]
