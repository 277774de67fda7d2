# Dask settings for labeling. local.sh points DASK_CONFIG here.
distributed:
  scheduler:
    # Reading is the only slow step. Queueing no more reads than threads keeps one partition per thread in memory.
    worker-saturation: 1.0
  worker:
    memory:
      # Nearly all memory is Arrow buffers inside running tasks, which spilling cannot free; pausing can.
      target: 0.7
      spill: 0.8
      pause: 0.85
      terminate: 0.95
