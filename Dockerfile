FROM python:3.12-slim

# g++ compiles gradient steps.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# cpu leaves out CUDA's several gigabytes. cuda takes torch's usual build.
ARG TORCH=cpu
ARG EXTRAS=postgres,s3
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt
COPY constraints.txt /src/
RUN if [ "$TORCH" = cpu ]; then pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch; fi \
    && pip install torch
COPY . /src
RUN pip install "/src[$EXTRAS]"

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 rldeck \
    && install -d -o rldeck -g rldeck /data /secrets /snapshots
USER rldeck
WORKDIR /home/rldeck
ENV RLDECK_DATA=/data RLDECK_CACHE=/data/cache
EXPOSE 8000
CMD ["rldeck", "--help"]
