"""Bytes in, scores out. Knows nothing of mitmproxy, config files, logs or clients."""

import os

# Both libraries read these once, on first import, and report usage to their makers otherwise.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
