site_name: unfilled
site_description: Predict, cluster and explain from data with gaps, without imputing.
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_"]
nav:
  - Getting started: index.md
  - Data:
      - Bring your data: data.md
      - Databases, OMOP and coded histories: sources.md
      - How files are read: files.md
      - Choosing windows: windows.md
      - Risk over time: over-time.md
  - Models:
      - Estimators and models: models.md
      - Time to an event: survival.md
      - SUMMIT and AnyNets: papers.md
      - Baselines: baselines.md
  - Results:
      - Predicting, and what is checked: predicting.md
      - Evaluating: evaluating.md
      - Evidence for a paper: evidence.md
      - Other gaps, other sites: moving.md
      - A silent trial: trial.md
      - Explaining: explaining.md
      - Comparing and tuning: choosing.md
  - Reference:
      - The command line: command-line.md
      - API: api.md
      - Benchmarks: benchmarks.md
      - Scaling out: scaling.md
      - The model file: model-file.md
      - Architecture: architecture.md
