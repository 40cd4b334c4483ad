# A Beam worker with ssokse installed, without TensorFlow. From the root of the repository:
#   docker build --platform linux/amd64 --build-arg PYTHON=3.14 \
#       --file deploy/Dockerfile --tag ssokse-worker .
# Python and Beam must be the versions that submit the job.
ARG PYTHON=3.14
FROM apache/beam_python${PYTHON}_sdk:2.79.0

# Add `teacher` for workers that run a teacher, and `train` for an image that itself trains.
ARG EXTRAS=gcp,aws
COPY . /opt/ssokse
RUN SSOKSE_WORKER=1 pip install --no-cache-dir --constraint /opt/ssokse/constraints.txt \
    "/opt/ssokse[${EXTRAS}]"

# The entry point stays Beam's boot program, which runners rely on.
