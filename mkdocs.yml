site_name: jaxsurr
site_description: Surrogate models for expensive simulations, as pure JAX functions
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]
extra_css: [wide.css]
hooks: [docs/with_examples.py]
exclude_docs: |
  /with_examples.py
  __pycache__
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warnings: false, returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
nav:
  - index.md
  - Tutorials:
      - tutorials/start.md
      - tutorials/studies.md
      - tutorials/building-blocks.md
  - Guides:
      - Models:
          - guides/choosing.md
          - guides/fit.md
          - guides/spaces.md
          - guides/fields.md
          - guides/kriging.md
          - guides/linear.md
          - guides/chaos.md
          - guides/large.md
          - guides/many.md
          - guides/stochastic.md
          - guides/classification.md
          - guides/fidelities.md
      - Studies:
          - guides/designs.md
          - guides/adaptive.md
          - guides/sensitivity.md
          - guides/reliability.md
          - guides/calibration.md
      - With other programs:
          - guides/saving.md
          - guides/jax.md
          - guides/integrations.md
          - guides/coming-from.md
          - guides/extending.md
          - guides/troubleshooting.md
  - Reference:
      - reference/mathematics.md
      - reference/glossary.md
      - reference/references.md
      - reference/formats.md
      - reference/benchmarks.md
      - Functions and classes:
          - reference/api/jaxsurr.md
          - reference/api/bases.md
          - reference/api/calibration.md
          - reference/api/chaos.md
          - reference/api/classification.md
          - reference/api/criteria.md
          - reference/api/designs.md
          - reference/api/draws.md
          - reference/api/export.md
          - reference/api/factors.md
          - reference/api/fields.md
          - reference/api/gls.md
          - reference/api/gradients.md
          - reference/api/kernels.md
          - reference/api/kriging.md
          - reference/api/linear.md
          - reference/api/many.md
          - reference/api/models.md
          - reference/api/multifidelity.md
          - reference/api/objectives.md
          - reference/api/openmdao.md
          - reference/api/optimize.md
          - reference/api/plot.md
          - reference/api/sklearn.md
          - reference/api/space.md
          - reference/api/stochastic.md
          - reference/api/vecchia.md
  - For developers:
      - dev/architecture.md
      - dev/constants.md
