site_name: Covey
site_dir: build/manual
use_directory_urls: false  # so that it can be read from a disk
strict: true
theme: {name: readthedocs, highlightjs: false}
hooks: [tools/manual_pages.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: |
  /files/
nav:
  - index.md
  - Tutorials:
      - install.md
      - Your own data, model and algorithm: tutorial.md
      - Running a hospital's site: operator-tutorial.md
  - How to:
      - notebooks.md
      - lora.md
      - segmentation.md
      - own-algorithm.md
      - trainers.md
      - sites.md
      - swarm.md
      - moving.md
      - scaling.md
      - gpus.md
      - jetson.md
      - tuning.md
      - doctor.md
      - troubleshooting.md
  - Reference:
      - commands.md
      - job-file.md
      - data.md
      - models.md
      - keras.md
      - algorithms.md
      - server.md
      - evaluation.md
      - report.md
      - run-folder.md
      - python-client.md
      - site-policy.md
      - statistics.md
      - glossary.md
      - CHANGELOG.md
  - Security and privacy:
      - SECURITY.md
      - trust.md
      - masking.md
      - privacy.md
  - Measurements:
      - performance.md
      - Images: bench/cpu.md
      - Sequences: bench/cpu-sequences.md
  - For contributors:
      - CONTRIBUTING.md
      - building.md
      - architecture.md
      - protocol.md
      - site-protocol.md
      - swarm-protocol.md
