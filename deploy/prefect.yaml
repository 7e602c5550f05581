# Deployments for a lasting Prefect server; server.sh registers them and starts their worker.
# The entry points are modules, so they hold wherever ebm-tomography is installed.
name: ebm-tomography

definitions:
  work_pool: &pool
    name: ebm-tomography
    job_variables:
      # Keeps a `flows` package in the working folder from standing in for ours.
      env: {PYTHONSAFEPATH: "1"}

pull:
  - prefect.deployments.steps.set_working_directory: {directory: /}

deployments:
  - name: run
    entrypoint: flows.deployments.run
    work_pool: *pool
  - name: sweep
    entrypoint: flows.deployments.sweep
    work_pool: *pool
