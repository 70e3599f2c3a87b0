# From the top of the repository: docker build -f deploy/Dockerfile -t daypack:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY daypack daypack
COPY builder builder
COPY projections projections
COPY streams streams
# pyproject.toml bounds the versions.
# hadolint ignore=DL3013
RUN python -m venv --without-pip /opt/daypack \
 && pip --python /opt/daypack/bin/python install --no-cache-dir ".[all]"

# tiktoken would download these on first use, which a read-only container without a way out cannot do.
ARG ENCODINGS="o200k_base cl100k_base"
RUN TIKTOKEN_CACHE_DIR=/opt/daypack/tiktoken /opt/daypack/bin/python -c \
    "import sys, tiktoken; [tiktoken.get_encoding(name) for name in sys.argv[1].split()]" "$ENCODINGS"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home daypack \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/daypack
COPY --from=build /opt/daypack /opt/daypack
COPY --chown=10001:10001 deploy/specs /specs
ENV PATH=/opt/daypack/bin:$PATH
# A folder, and no secret.
# hadolint ignore=DL3064
ENV TIKTOKEN_CACHE_DIR=/opt/daypack/tiktoken
ENV DAYPACK_DATA=/var/lib/daypack
WORKDIR /specs
USER 10001:10001
VOLUME /var/lib/daypack
EXPOSE 8000 9100
ENTRYPOINT ["daypack"]
CMD ["serve", "--host=0.0.0.0", "--port=8000"]
