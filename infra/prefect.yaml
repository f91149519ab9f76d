# The deployments, which deploy.py registers. Workers have tuwen installed, and pull no code.
name: tuwen
pull: []

definitions:
  writer: &writer
    name: tuwen-cpu
    tags: [tuwen]
    work_pool: {name: tuwen-cpu}
    parameters:
      setup:
        workspace: "{{ $CLUSTER_WORKSPACE }}"
        config: "{{ $CLUSTER_CONFIG }}"
        is_scheduled: true

deployments:
  - <<: *writer
    entrypoint: flows.main.run
    schedules:
      - {slug: nightly, cron: 0 2 * * *, timezone: Asia/Shanghai, active: "{{ $CLUSTER_NIGHTLY }}"}
  - {<<: *writer, entrypoint: flows.main.backfill}
  - {<<: *writer, entrypoint: flows.main.crawl}
  - {<<: *writer, entrypoint: flows.main.import_}
  - {<<: *writer, entrypoint: flows.main.prepare}
  - {<<: *writer, entrypoint: flows.main.train}
  - {<<: *writer, entrypoint: flows.main.embed}
  - {<<: *writer, entrypoint: flows.main.index}
  # Its caller gives the parameters, and holds the workspace while it waits.
  - {name: tuwen-gpu, tags: [tuwen], work_pool: {name: tuwen-gpu}, entrypoint: flows.pool.fit}
