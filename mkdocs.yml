site_name: keras_calgan
site_description: Calibrated GANs for Keras
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Tour: index.md
  - Tutorials:
      - tutorials/own-folder.md
      - tutorials/fine-tuning.md
      - tutorials/table.md
      - tutorials/mixture.md
      - tutorials/mnist.md
      - tutorials/custom-divergence.md
  - Guides:
      - theory.md
      - objectives.md
      - data.md
      - pictures.md
      - training.md
      - photos.md
      - tables.md
      - table-files.md
      - runs.md
      - evaluation.md
      - density-ratio.md
      - devices.md
      - troubleshooting.md
      - migrating.md
  - Results:
      - paper.md
      - performance.md
  - Reference:
      - api.md
      - contributing.md
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 2
            members_order: source
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true}
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-chtml.js
