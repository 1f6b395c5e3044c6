site_name: unfilled
site_description: Predict, cluster and explain from data with gaps, without imputing.
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: outputs.py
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
  - Tutorial: index.md
  - Guides:
      - Read your data: data.md
      - Read from a database: sources.md
      - Choose a window: windows.md
      - Predict a time to an event: survival.md
      - Predict a risk over time: over-time.md
      - Evaluate a model: evaluating.md
      - Explain a prediction: explaining.md
      - Compare and tune models: choosing.md
      - Gather evidence for a paper: evidence.md
      - Predict for new patients: predicting.md
      - Move a model: moving.md
      - Run a silent trial: trial.md
      - Work with large data: scaling.md
      - Use SUMMIT and AnyNets: papers.md
  - Reference:
      - The command line: command-line.md
      - API: api.md
      - Estimators and models: models.md
      - Baselines: baselines.md
      - Metrics: metrics.md
      - How data is read: files.md
      - Public data sets: datasets.md
      - The model file: model-file.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
