site_name: jaxreg
site_description: Regression by autodiff, in JAX and Optax
use_directory_urls: false  # the built site then opens from the file system

theme:
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - Start here:
      - index.md
      - conversions.md
      - tutorial.md
  - Fit and assess:
      - models.md
      - cross-validation.md
      - targets.md
      - inference.md
      - assessment.md
      - nonlinear.md
      - scikit-learn.md
  - Bring your data:
      - frames.md
      - command-line.md
      - files.md
      - large-data.md
  - Look inside:
      - solver.md
      - architecture.md
      - optimizers.md
      - compare.md
      - mse-vs-rmse.md
      - derivatives.md
      - extending.md
  - Look up:
      - reference.md
      - limits.md
      - benchmarks.md
      - contributing.md

markdown_extensions:
  - admonition
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_", "!^(compute_concavity|compute_kkt_ratio|get_factors|project_gradient|take_columns|with_lambda)$"]
            extensions: [docs/instance_docstrings.py]
