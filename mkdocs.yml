site_name: askless
site_dir: build/site
use_directory_urls: false  # so that links work when the site is opened from disk
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [style.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list  # a table leaves one word a line on a phone
            docstring_options: {warnings: false}
            force_inspection: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            filters: ["!^_"]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.snippets, pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Order fewer lab tests: guide-lab-tests.md
      - Skip repeat tests: guide-repeat-tests.md
      - Shorten a questionnaire: guide-questionnaire.md
      - Shorten a model benchmark: guide-benchmark.md
      - Keep your own model: guide-existing-model.md
      - Choose treatments: treatments.md
      - Export a protocol: protocols.md
      - Work on live cases: live.md
      - Keep the savings real: monitoring.md
  - Concepts:
      - The idea: concepts.md
      - Policies: policies.md
      - Circuits: circuits.md
      - MEASURES: measures.md
      - AACO: aaco.md
  - Reference:
      - Commands and options: reference.md
      - Python API: api.md
      - Files: files.md
      - Prices: prices.md
      - Evaluation: evaluation.md
      - HTTP API: http.md
      - Model file: model-file.md
      - Changelog: changelog.md
      - Benchmarks: benchmarks.md
      - Benchmark data: data.md
      - Architecture: architecture.md
