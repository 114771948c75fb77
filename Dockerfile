ARG BASE=python:3.12-slim
FROM $BASE

# g++ compiles gradient steps. OSMesa and EGL render MuJoCo with no screen.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ libosmesa6 libegl1 libopengl0 \
    && rm -rf /var/lib/apt/lists/*

# torch has a layer of its own, since with CUDA it is several gigabytes.
# Only torch itself comes from its index, which may lack the pinned versions of what it needs.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1
COPY constraints.txt /src/
RUN pip download --no-deps --index-url "$TORCH_INDEX" --constraint /src/constraints.txt --dest /tmp/torch torch \
    && pip install --constraint /src/constraints.txt /tmp/torch/*.whl \
    && rm -r /tmp/torch
COPY . /src
ARG EXTRAS=postgres,s3
RUN pip install --constraint /src/constraints.txt "/src[$EXTRAS]"

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 rldeck \
    && install -d -o rldeck -g rldeck /data /secrets /snapshots
USER rldeck
WORKDIR /home/rldeck
ENV RLDECK_DATA=/data RLDECK_CACHE=/data/cache MUJOCO_GL=osmesa
EXPOSE 8000
CMD ["rldeck", "--help"]
