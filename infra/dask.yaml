# For the scheduler and its workers: DASK_CONFIG names this file.
distributed:
  comm:
    require-encryption: true  # a scheduler runs whatever it is sent
  scheduler:
    worker-saturation: 1.0  # tasks are long, so none waits at a busy worker
    http:
      routes: []  # they would answer without the key
  worker:
    memory:  # a worker that is paused for its models' size never resumes
      target: false
      spill: false
      pause: false
      terminate: false
    profile:
      enabled: false
    http:
      routes: []
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: null  # giving memory back at once slows inference
  admin:
    tick:
      interval: 1s
    system-monitor:
      interval: 10s
      gil:
        enabled: false
