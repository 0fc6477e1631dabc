site_name: qse-gym
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
