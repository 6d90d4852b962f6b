# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
# Needs an NVIDIA driver and the NVIDIA Container Toolkit. Without a working GPU the service stops and says why.
services:
  caveat:
    build:
      args:
        EXTRAS: cuda
    image: caveat:0.1.0-cuda
    command: [serve, /opt/caveat/shipped, /bundles, --device, cuda]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
