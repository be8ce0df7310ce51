# `vqg schedule` deploys these with your preset, data and workspace as their parameters.
# On a team's server: prefect deploy --all, with a process work pool named vqg whose workers have vqg installed.
# The workspace is then the `workspace` parameter, or the worker's $VQG_WORKSPACE, or its ~/vqg-workspace.
name: vqg
pull: []

definitions:
  shared: &shared
    work_pool: {name: vqg}
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}

deployments:
  - <<: *shared
    name: nightly
    description: Run whatever is stale, from the data to the report.
    entrypoint: vqg.flows.pipeline.pipeline
    parameters: {config: best}
    schedules:
      - {slug: nightly, cron: "0 2 * * *", timezone: UTC}

  - <<: *shared
    name: stage
    description: Run one stage.
    entrypoint: vqg.flows.pipeline.single_stage
    parameters: {config: best, stage: score}

  - <<: *shared
    name: samplers
    description: Compare sampling schemes on a trained model.
    entrypoint: vqg.flows.pipeline.compare_samplers
    parameters: {config: best}
