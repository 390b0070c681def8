# docker build -f docker/Dockerfile --target cpu .   (or --target gpu)

FROM python:3.14-slim-trixie AS base
RUN useradd --system --uid 10001 --create-home --home-dir /cache herdsight \
    && install -d -o herdsight -m 700 /data /shared
COPY pyproject.toml constraints.txt README.md LICENSE docker/install.sh /source/
COPY service /source/service
COPY models /source/models
COPY gallery /source/gallery
ENV PATH=/opt/herdsight/bin:$PATH \
    HERDSIGHT_DATA=/data \
    HERDSIGHT_CACHE=/cache/models \
    HERDSIGHT_HOST=0.0.0.0 \
    HERDSIGHT_LOG_FORMAT=json
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --start-period=2m --interval=30s --timeout=10s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["herdsight"]
CMD ["serve"]

# CUDA and cuDNN come as the wheels that onnxruntime-gpu itself names, so they cannot mismatch.
FROM base AS gpu
RUN sh /source/install.sh /source /opt/herdsight gpu
ENV HERDSIGHT_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 10001

FROM base AS cpu
RUN sh /source/install.sh /source /opt/herdsight cpu
USER 10001
