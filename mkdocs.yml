site_name: tvmlite
site_description: A tensor compiler with Apache TVM's classic API, a Cython core and an LLVM JIT
strict: true
# The built manual also works from a folder.
use_directory_urls: false
validation:
  anchors: warn
  absolute_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - attr_list
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

hooks:
  - tools/api_reference.py
  - tools/operator_tables.py
  - tools/pytorch_operators.py
  - tools/repository_links.py

nav:
  - Quick start: index.md
  - Kernels:
      - expressions.md
      - schedules.md
      - auto-schedule.md
      - tuning.md
      - tvm-tuners.md
      - operators.md
      - arrays.md
      - targets.md
      - math.md
      - loop-ir.md
      - shipping.md
  - Models:
      - models.md
      - libraries.md
      - graphs.md
      - onnx-operators.md
      - stablehlo.md
      - pytorch.md
      - quantization.md
      - embedded.md
      - tvm-uma.md
      - command-line.md
  - Reference:
      - semantics.md
      - porting.md
      - performance.md
      - deployed-models.md
      - pytorch-speed.md
      - api.md
  - Development:
      - architecture.md
      - benchmarking.md
      - Changelog: repository/CHANGELOG.md
      - Contributing: repository/CONTRIBUTING.md
