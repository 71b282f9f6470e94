# Settings for openapi-python-client. It leaves out a reply whose media type it does not know, so
# these say whether to read each as text or as bytes.
content_type_overrides:
  "*/*": text/plain
  application/openmetrics-text: text/plain
  application/jsonl: text/plain
  application/wasm: application/octet-stream
