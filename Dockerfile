FROM python:3.12-slim

# g++ compiles gradient steps.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# torch has a layer of its own, since with CUDA it is several gigabytes.
ENV PIP_NO_CACHE_DIR=1
COPY constraints.txt /src/
RUN pip install --constraint /src/constraints.txt torch
COPY . /src
ARG EXTRAS=postgres,s3
RUN pip install --constraint /src/constraints.txt "/src[$EXTRAS]"

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 rldeck \
    && install -d -o rldeck -g rldeck /data /secrets /snapshots
USER rldeck
WORKDIR /home/rldeck
ENV RLDECK_DATA=/data RLDECK_CACHE=/data/cache
EXPOSE 8000
CMD ["rldeck", "--help"]
