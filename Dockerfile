# `cortex serve`, with its data in /data. See docs/deploy/self-hosting.md.
FROM python:3.13-slim AS build
ARG EXTRAS=documents
COPY . /source
RUN python -m venv /opt/cortex \
    && /opt/cortex/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source[${EXTRAS}]"

FROM python:3.13-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 --create-home cortex \
    && install --directory --owner cortex --group cortex --mode 700 /data /backups \
    && install --directory --owner cortex --group cortex /app
COPY --from=build /opt/cortex /opt/cortex
ENV PATH=/opt/cortex/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CORTEX_HOST=0.0.0.0 \
    CORTEX_DATA_DIR=/data \
    HF_HOME=/data/models
USER 1000:1000
WORKDIR /app
VOLUME /data
EXPOSE 4000
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4000/readyz')"]
ENTRYPOINT ["cortex"]
CMD ["serve"]
