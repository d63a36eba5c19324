site_name: viewfuse
site_description: Classify samples that come as several views, and say how far to trust each answer
site_dir: build/site

theme:
  name: material
  font: false  # so that the site loads nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]  # read from the source, so the site builds without the extension
          options:
            docstring_style: numpy
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/study.md
      - tutorials/sensors.md
      - tutorials/multilabel.md
  - Estimators:
      - Input: input.md
      - trusted.md
      - trust.md
      - opinions.md
      - multilabel.md
      - cisf.md
      - metrics-and-plots.md
  - Files and serving:
      - files.md
      - command-line.md
      - model-files.md
      - serving.md
      - wheels.md
  - Your own training code:
      - operators.md
      - frameworks.md
      - research-code.md
      - gpu.md
  - Results:
      - comparisons.md
      - comparison-results.md
      - experiments.md
      - benchmarks.md
      - benchmark-results.md
      - microbenchmarks.md
  - Methods and source:
      - trusted-method.md
      - cisf-method.md
      - architecture.md
  - API:
      - Overview: api.md
      - api/trusted.md
      - api/cisf.md
      - api/data.md
      - api/evaluation.md
      - api/torch.md
      - api/frameworks.md
