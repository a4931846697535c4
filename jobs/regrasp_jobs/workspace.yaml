load_from:
  - python_module:
      module_name: regrasp_jobs.definitions
      location_name: regrasp
